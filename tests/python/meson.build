if not have_python
  subdir_done()
endif

python_environment = {
  'GPUTASK_COMMAND': gputask_cli.full_path(),
  'GPUTASK_DAEMON': gputaskd.full_path(),
  'GPUTASK_WORKER': gputask_worker.full_path(),
  'GPUTASK_TEST_PIPELINE': examples['pipeline'].full_path(),
  'PYTHONPATH': meson.project_build_root() / 'client/python',
  'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
} + python_sanitizer
python_test_files = [python_package, gputaskd, gputask_worker, checking_worker]
python_test_files += [gputask_cli, examples['pipeline']]
if have_cuda
  mock_cuda = shared_module('mock-cuda', 'mock_cuda.c', dependencies: cuda_headers)
  python_environment += {'GPUTASK_TEST_MOCK_CUDA': mock_cuda.full_path()}
  python_test_files += mock_cuda
endif

python_setups = {
  'host': [
    ['workloads', 'data', 'tasks', 'loops', 'modules', 'tickets', 'concurrency', 'interrupts']
    + ['dlpack', 'examples', 'subscripts', 'reductions', 'queued', 'shortcuts', 'bursts', 'walks', 'fusion']
    + ['loop_kernels'],
    {},
  ],
  'checking': [
    ['workloads', 'competing_loops', 'loops', 'fusion', 'loop_kernels'],
    {'GPUTASK_WORKER': checking_worker.full_path()},
  ],
  # Its device is polled, as a GPU is, so requests and replies take the mailboxes.
  'polled': [
    ['shortcuts', 'bursts', 'tickets'],
    {'GPUTASK_WORKER': checking_worker.full_path(), 'GPUTASK_CHECK_STALL': '1'},
  ],
  'cuda': [
    ['workloads', 'competing_loops', 'loops', 'modules', 'subscripts', 'frameworks', 'examples']
    + ['reductions', 'queued', 'shortcuts', 'bursts', 'walks', 'sequences', 'fusion', 'loop_kernels'],
    {'GPUTASK_TEST_DEVICE': 'cuda'},
  ],
}
pytest_arguments = ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider']

foreach setup_name, setup : python_setups
  foreach name : setup[0]
    test(
      'python-@0@-@1@'.format(name, setup_name),
      python,
      args: [pytest_arguments, meson.current_source_dir() / 'test_' + name + '.py'],
      env: python_environment + setup[1],
      depends: python_test_files,
      suite: setup_name == 'cuda' ? 'gpu' : 'python',
      timeout: 600,
    )
  endforeach
endforeach

# It makes a build of its own, which the sanitizers would not change.
if get_option('b_sanitize') == 'none'
  test(
    'python-install',
    python,
    args: [pytest_arguments, meson.current_source_dir() / 'test_install.py'],
    env: python_environment,
    depends: python_package,
    suite: 'install',
    priority: 1,
    timeout: 900,
  )
endif
