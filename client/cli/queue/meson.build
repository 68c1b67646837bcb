cli_sources += files(
  'ancestors.c',
  'archive.c',
  'cancel.c',
  'detach.c',
  'drain.c',
  'earlier.c',
  'environment.c',
  'exec.c',
  'jobs.c',
  'keeper.c',
  'link.c',
  'logger.c',
  'logs.c',
  'parcel.c',
  'result.c',
  'runner.c',
  'submit.c',
  'submitted.c',
  'telling.c',
  'wait.c',
  'words.c',
  'writes.c',
)

# The library exports neither its way to the daemon nor its search for included files.
cli_sources += dial_sources + files('../../lib/includes.c', '../../lib/sources.c')
cli_dependencies += proto
