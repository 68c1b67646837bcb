queue_python = find_program('/usr/bin/python3', 'python3')
queue_programs = [gputask_cli, gputaskd, gputask_worker]
queue_environment = {
  'GPUTASK_COMMAND': gputask_cli.full_path(),
  'GPUTASK_DAEMON': gputaskd.full_path(),
  'GPUTASK_WORKER': gputask_worker.full_path(),
  'GPUTASK_TEST_NVML': mock_nvml.full_path(),
  'GPUTASK_TEST_PROTO': meson.project_source_root() / 'proto',
  'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
}

foreach run : [
  ['jobs', 'queue'],
  ['after', 'queue'],
  ['commands', 'queue'],
  ['processes', 'queue'],
  ['isolation', 'queue'],
  ['admission', 'queue'],
  ['limits', 'queue'],
  ['restarts', 'queue'],
  ['spool', 'queue'],
  ['users', 'queue'],
  ['outside', 'queue'],
  ['endurance', 'queue'],
  ['endurance', 'slow'],
  ['gpu', 'gpu'],
]
  test(
    'queue-' + run[0] + (run[1] == 'slow' ? '-full' : ''),
    queue_python,
    args: [
      ['-B', '-m', 'pytest', '-q', '-rP', '-p', 'no:cacheprovider'],
      meson.current_source_dir() / 'test_@0@.py'.format(run[0]),
    ],
    env: queue_environment + {
      'GPUTASK_TEST_DEVICE': run[1] == 'gpu' ? 'cuda' : 'host',
      'GPUTASK_TEST_SUITE': run[1],
    },
    depends: [queue_programs, run[1] == 'gpu' ? [] : mock_nvml],
    suite: run[1],
    timeout: run[1] == 'slow' ? 1800 : 300,
  )
endforeach

benchmark(
  'queue-scaling',
  queue_python,
  args: ['-B', meson.current_source_dir() / 'scaling.py'],
  env: queue_environment,
  depends: queue_programs,
  timeout: 1800,
)
