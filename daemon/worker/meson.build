subdir('process')

worker_needs = [proto, libuv, engine, compile, dependency('nettle')]

worker_core = declare_dependency(
  dependencies: worker_needs,
  link_with: static_library(
    'worker',
    'batches.c',
    'buffers.c',
    'connection.c',
    'handles.c',
    'kernels.c',
    'loops.c',
    'map_code.c',
    'maps.c',
    'meter.c',
    'named.c',
    'named_table.c',
    'replies.c',
    'requests.c',
    'saved/file.c',
    'saved/load.c',
    'saved/save.c',
    'vault.c',
    'watchdog.c',
    'worker.c',
    c_args: '-Wno-unused-parameter', # Handlers share one signature.
    dependencies: worker_needs,
  ),
)

# The whole worker but for device_open().
worker_program = declare_dependency(
  dependencies: [worker_process, worker_core, host_device, cuda_device],
)

gputask_worker = executable(
  'gputask-worker',
  device_open_source,
  dependencies: worker_program,
  install: true,
)
