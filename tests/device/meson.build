device_test = executable(
  'test-device',
  'graphs.c',
  'kernels.c',
  'main.c',
  'rig.c',
  'routines.c',
  'streams.c',
  dependencies: [check, common, cuda_device, cuda_headers, host_device, libm],
)
one_queue = {'CUDA_DEVICE_MAX_CONNECTIONS': '1', 'CUDA_DEVICE_MAX_COPY_CONNECTIONS': '1'}
test('device', device_test, env: {'GPUTASK_TEST_DEVICE': 'host'}, timeout: 120)

if not have_cuda
  subdir_done()
endif

cuda_mock_test = executable(
  'test-cuda-mock',
  'mock_driver.c',
  dependencies: [check, cuda_device, cuda_headers],
)
test('device-cuda-mock', cuda_mock_test)

cuda_failing_test = executable(
  'test-cuda-failing',
  'failing_driver.c',
  link_args: '-Wl,--wrap=driver_load',
  dependencies: [check, cuda_device, cuda_headers],
)
test('device-cuda-failing', cuda_failing_test, timeout: 120)

device_test_module = custom_target(
  input: 'kernels.cu',
  output: 'kernels.fatbin',
  command: [
    nvcc,
    '-fatbin',
    '-gencode=arch=compute_75,code=compute_75',
    '-gencode=arch=compute_90,code=[sm_90,compute_90]',
    '@INPUT@',
    '-o',
    '@OUTPUT@',
  ],
  build_by_default: true,
)
foreach name, settings : {
  'device-cuda': {},
  'device-cuda-one-queue': one_queue,
  'device-cuda-blocking': {'CUDA_LAUNCH_BLOCKING': '1'},
}
  test(
    name,
    device_test,
    env: settings + {
      'GPUTASK_TEST_DEVICE': 'cuda',
      'DEVICE_TEST_MODULE': device_test_module.full_path(),
    },
    depends: device_test_module,
    suite: 'gpu',
    timeout: 120,
  )
endforeach
