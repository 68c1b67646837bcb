worker_process = declare_dependency(
  dependencies: [proto, libuv, dependency('nettle')],
  link_whole: static_library(
    'worker-process',
    'list.c',
    'main.c',
    'nvml.c',
    'reports.c',
    'serve.c',
    dependencies: [proto, libuv, dependency('nettle')],
  ),
)
