subdir('base')
subdir('accounting')
subdir('workers')
subdir('jobs')

supervisor_needs = [
  proto,
  libuv,
  libm,
  dependency('inih'),
  dependency('jansson'),
  dependency('libsystemd'),
  dependency('sqlite3'),
  dependency('threads'),
]

supervisor = declare_dependency(
  dependencies: supervisor_needs,
  link_with: static_library(
    'supervisor',
    'listener.c',
    'placement.c',
    'private.c',
    'reload.c',
    'socket_watch.c',
    'status.c',
    'supervisor.c',
    supervisor_base,
    supervisor_accounting,
    supervisor_workers,
    supervisor_jobs,
    dependencies: supervisor_needs,
  ),
)

gputaskd = executable('gputaskd', 'main.c', dependencies: supervisor, install: true)
