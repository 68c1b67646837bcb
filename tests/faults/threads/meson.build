# What `./dev races` runs under ThreadSanitizer. A race ends its process, which fails the test.
threads_environment = {'TSAN_OPTIONS': 'halt_on_error=1', 'CK_TIMEOUT_MULTIPLIER': '10'}

# The name, the program, its arguments, its environment, and what else it needs.
threads_tests = [
  ['test-devices', workers_test, [], {'TEST_KERNELS': unit_kernels.full_path()}, [unit_kernels]],
  ['host-device', device_test, [], {'GPUTASK_TEST_DEVICE': 'host'}, []],
  ['compile', compile_test, ['device'], compile_test_env, []],
  [
    'daemon',
    faults_python,
    [faults_pytest, '-k', 'level', meson.current_source_dir() / '../test_descriptors.py'],
    faults_environment + {'GPUTASK_TEST_PRELOAD': ''},
    faults_programs,
  ],
]
if have_cuda
  threads_tests += [['cuda-mock', cuda_mock_test, [], {}, []]]
  threads_tests += [['cuda-failing', cuda_failing_test, [], {}, []]]
endif
foreach name : ['contention', 'waiting', 'transfers']
  program = executable(
    'test-' + name,
    '../../library/test_' + name + '.c',
    link_with: library_fixture,
    dependencies: [check, libgputask, libm],
  )
  foreach device, worker : {'host': gputask_worker, 'checking': checking_worker}
    settings = library_environment + {'GPUTASK_WORKER': worker.full_path()}
    threads_tests += [[name + '-' + device, program, [], settings, [gputaskd, worker]]]
  endforeach
endforeach

foreach run : threads_tests
  test(
    'threads-' + run[0],
    run[1],
    args: run[2],
    env: threads_environment + run[3],
    depends: run[4],
    suite: 'threads',
    timeout: 600,
  )
endforeach
