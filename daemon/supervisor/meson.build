subdir('queue')

supervisor_needs = [
  proto,
  libuv,
  libm,
  dependency('inih'),
  dependency('jansson'),
  dependency('libsystemd'),
  dependency('sqlite3'),
]

supervisor = declare_dependency(
  dependencies: supervisor_needs,
  link_with: static_library(
    'supervisor',
    'cgroup.c',
    'child.c',
    'config.c',
    'confine.c',
    'connection.c',
    'descriptors.c',
    'devices.c',
    'endpoint.c',
    'folder.c',
    'gauge.c',
    'grants.c',
    'identity.c',
    'ini_file.c',
    'ledger.c',
    'listener.c',
    'log.c',
    'placement.c',
    'private.c',
    'reports.c',
    'saved.c',
    'share.c',
    'status.c',
    'supervisor.c',
    'tenant.c',
    'users.c',
    'vault.c',
    'worker.c',
    'workers.c',
    queue_sources,
    dependencies: supervisor_needs,
  ),
)

gputaskd = executable('gputaskd', 'main.c', dependencies: supervisor, install: true)
