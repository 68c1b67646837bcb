supervisor_accounting = files(
  'accounts.c',
  'fair_share.c',
  'ledger.c',
  'nvml_monitor.c',
)
