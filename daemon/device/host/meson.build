host_device_dependencies = [common, libuv, threads, dependency('dl')]
host_device = declare_dependency(
  link_with: static_library(
    'host_device',
    'base.c',
    'fault.c',
    'graph.c',
    'host_device.c',
    'module.c',
    'op.c',
    'pool.c',
    'routines.c',
    'stream.c',
    dependencies: host_device_dependencies,
  ),
  dependencies: host_device_dependencies,
)
