cli_sources += files(
  'archive.c',
  'cancel.c',
  'drain.c',
  'environment.c',
  'exec.c',
  'jobs.c',
  'keeper.c',
  'link.c',
  'logger.c',
  'logs.c',
  'parcel.c',
  'runner.c',
  'submit.c',
  'telling.c',
  'wait.c',
  'words.c',
)

# The library exports neither its way to the daemon nor its search for included files.
cli_sources += dial_sources + files('../../lib/includes.c', '../../lib/sources.c')
cli_dependencies += proto
