supervisor_accounting = files(
  'fair_share.c',
  'ledger.c',
  'nvml_monitor.c',
)
