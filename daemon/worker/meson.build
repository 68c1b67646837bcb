subdir('process')

worker_needs = [proto, libuv, engine, compile, dependency('nettle')]

worker_core = declare_dependency(
  dependencies: worker_needs,
  link_with: static_library(
    'worker',
    'named/file.c',
    'named/load.c',
    'named/registry.c',
    'named/save.c',
    'named/table.c',
    'replies.c',
    'requests/batches.c',
    'requests/buffers.c',
    'requests/connection.c',
    'requests/decoder.c',
    'requests/fused_maps.c',
    'requests/handles.c',
    'requests/kernels.c',
    'requests/loop_code.c',
    'requests/loop_notes.c',
    'requests/loops.c',
    'requests/map_code.c',
    'requests/map_create.c',
    'requests/map_runs.c',
    'requests/maps.c',
    'requests/named.c',
    'requests/reducer.c',
    'requests/temporaries.c',
    'server.c',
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
