cli_sources = files(
  'buffers.c',
  'check.c',
  'connection.c',
  'doctor.c',
  'drawing/arrows.c',
  'drawing/boxes.c',
  'drawing/dot.c',
  'drawing/steps.c',
  'flags.c',
  'graph.c',
  'interrupt.c',
  'main.c',
  'metrics.c',
  'options.c',
  'overview.c',
  'progress.c',
  'report.c',
  'run.c',
  'status.c',
  'survey.c',
  'table.c',
  'trial.c',
  'uses.c',
)
cli_dependencies = [job, dependency('smartcols', include_type: 'system')]
subdir('queue')

gputask_cli = executable(
  'gputask',
  cli_sources,
  dependencies: cli_dependencies,
  install: true,
  install_rpath: '$ORIGIN' / '..' / get_option('libdir'),
)
install_data(
  'gputask.bash',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
  rename: 'gputask',
)
