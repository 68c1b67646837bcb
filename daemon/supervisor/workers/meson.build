supervisor_workers = files(
  'grants.c',
  'group.c',
  'hand_over.c',
  'launch.c',
  'named_registry.c',
  'reports.c',
  'saved.c',
  'spare.c',
  'worker.c',
  'workers.c',
)
