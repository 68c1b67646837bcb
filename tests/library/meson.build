library_fixture = static_library(
  'library-fixture',
  'daemon.c',
  'fixture.c',
  'generate.c',
  'model.c',
  'program.c',
  'steps.c',
  'suite.c',
  dependencies: [check, libgputask],
)
library_environment = {
  'GPUTASK_DAEMON': gputaskd.full_path(),
  'GPUTASK_TEST_SOURCES': meson.current_source_dir(),
  'GPUTASK_TEST_MODULES': meson.current_build_dir(),
  'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
}

# Where each program runs. `weakest` is the least progress that CUDA promises, and `weak_gpus` are
# as near to that as a real GPU comes.
weak_gpus = ['cuda-one-queue', 'cuda-blocking']
library_tests = {
  'workloads': ['host', 'checking', 'weakest', 'cuda'] + weak_gpus,
  'random': ['host', 'checking', 'weakest', 'contended', 'cuda'],
  'transfers': ['host', 'weakest', 'cuda'],
  'data': ['host', 'checking', 'cuda'],
  'loops': ['host', 'checking', 'weakest', 'cuda'],
  'subscripts': ['host', 'checking', 'weakest', 'cuda'],
  'algebra': ['host', 'checking', 'cuda'],
  'eviction': ['host', 'checking', 'weakest', 'cuda'],
  'refusals': ['host', 'checking', 'cuda'] + weak_gpus,
  'compiling': ['host'],
  'dismissal': ['host', 'cuda'],
  'waiting': ['host', 'checking', 'cuda'],
  'sharing': ['host', 'checking', 'cuda'] + weak_gpus,
  'faults': ['host', 'checking', 'cuda'],
  'contention': ['host', 'checking'],
  'upheaval': ['host', 'checking'],
  'lending': ['host', 'checking', 'cuda'],
  'surviving': ['host', 'checking', 'cuda'],
  'tracing': ['host', 'checking', 'weakest', 'cuda'],
  'level': ['host', 'cuda'],
  'sabotage': ['checking'],
}
library_test_files = []

if have_nvtx
  nvtx_injection = shared_module(
    'nvtx-injection',
    'nvtx_injection.c',
    dependencies: [cuda_headers, cc.find_library('dl')],
  )
  library_environment += {'GPUTASK_TEST_INJECTION': nvtx_injection.full_path()}
  library_test_files += nvtx_injection
  library_tests += {'nvtx': ['host', 'cuda']}
endif

if have_cuda
  foreach module : ['gpu_kernels', 'printing']
    foreach format : ['ptx', 'cubin', 'fatbin']
      library_test_files += custom_target(
        input: module + '.cu',
        output: module + '.' + format,
        command: [nvcc, '-arch=sm_90', '--' + format, '@INPUT@', '-o', '@OUTPUT@'],
        build_by_default: true,
      )
    endforeach
  endforeach
  library_tests += {'gpu': ['cuda'], 'printing': ['cuda']}
endif

contended_worker = executable(
  'contended-worker',
  'contended.c',
  objects: checking_worker.extract_all_objects(recursive: false),
  link_args: '-Wl,--wrap=engine_share',
  dependencies: [worker_program, test_devices],
)

on_gpu = {'GPUTASK_TEST_DEVICE': 'cuda'}
library_setups = {
  'host': [gputask_worker, {}],
  'checking': [checking_worker, {}],
  'weakest': [
    checking_worker,
    {'GPUTASK_CHECK_SEED': '2', 'GPUTASK_CHECK_STALL': '1', 'GPUTASK_CHECK_SINGLE_QUEUE': '1'},
  ],
  'contended': [contended_worker, {'GPUTASK_TEST_SEEDS': '101:2'}],
  'cuda': [gputask_worker, on_gpu],
  'cuda-one-queue': [gputask_worker, on_gpu + one_queue],
  'cuda-blocking': [gputask_worker, on_gpu + {'CUDA_LAUNCH_BLOCKING': '1'}],
}

foreach name, setup_names : library_tests
  library_test = executable(
    'test-' + name,
    'test_' + name + '.c',
    link_with: library_fixture,
    dependencies: [check, libgputask, libm],
  )
  foreach setup_name : setup_names
    if setup_name.startswith('cuda') and not have_cuda
      continue
    endif
    setup = library_setups[setup_name]
    test(
      'library-@0@-@1@'.format(name, setup_name),
      library_test,
      env: library_environment + setup[1] + {'GPUTASK_WORKER': setup[0].full_path()},
      depends: [gputaskd, setup[0], library_test_files],
      suite: setup_name.startswith('cuda') ? 'gpu' : 'library',
      timeout: 600,
    )
  endforeach
endforeach

test(
  'library-interface',
  find_program('interface.sh'),
  args: [
    library,
    meson.project_source_root() / 'include/gputask.h',
    meson.project_build_root() / 'meson-uninstalled',
    meson.current_source_dir() / 'consumer.c',
    get_option('b_sanitize') == 'none' ? [] : '-fsanitize=' + get_option('b_sanitize'),
  ],
  suite: 'library',
)

test(
  'library-mailbox',
  executable('test-mailbox', 'test_mailbox.c', dependencies: [check, proto]),
  suite: 'library',
)

test(
  'library-pool',
  executable('test-pool', 'test_pool.c', dependencies: [check, engine]),
  suite: 'library',
)
