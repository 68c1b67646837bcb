if not have_cuda
  subdir_done()
endif

driver_dependencies = [common.partial_dependency(includes: true), cuda_headers, dependency('dl')]
mock_driver = shared_library(
  'cuda-real',
  'mock.c',
  c_args: '-DBEFORE_CUDA_12=0',
  soversion: '1',
  dependencies: driver_dependencies,
)
ancient_driver = shared_module(
  'ancient-driver',
  'mock.c',
  c_args: '-DBEFORE_CUDA_12=1',
  dependencies: driver_dependencies,
)
# It finds the mock, unless the library path has another libcuda-real.so.1.
stand_in_driver = shared_module(
  'stand-in-driver',
  'stand_in.c',
  link_with: mock_driver,
  link_args: ['-Wl,--no-as-needed', mock_driver.full_path()],
  dependencies: driver_dependencies,
)

test(
  'cli-drivers',
  cli_python,
  args: [
    ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider'],
    meson.project_source_root() / 'tests/cli/test_drivers.py',
  ],
  env: {
    'GPUTASK_COMMAND': gputask_cli.full_path(),
    'GPUTASK_DAEMON': gputaskd.full_path(),
    'GPUTASK_WORKER': gputask_worker.full_path(),
    'GPUTASK_TEST_ANCIENT_DRIVER': ancient_driver.full_path(),
    'GPUTASK_TEST_STAND_IN_DRIVER': stand_in_driver.full_path(),
    'GPUTASK_TEST_NVML': mock_nvml.full_path(),
    'GPUTASK_TEST_BINARIES': meson.project_build_root() / 'tests/compile',
    'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
  },
  depends: [
    [gputask_cli, gputaskd, gputask_worker],
    [ancient_driver, stand_in_driver, mock_nvml, compile_test_binaries],
  ],
  suite: 'cli',
  timeout: 300,
)
