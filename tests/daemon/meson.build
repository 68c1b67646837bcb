test(
  'proto',
  executable('test-proto', 'test_proto.c', dependencies: [check, proto]),
  suite: 'daemon',
  timeout: 120,
)

daemon_probe = executable('probe', 'probe.c', dependencies: libgputask)
daemon_actor = executable('actor', 'actor.c', dependencies: libgputask)
mock_nvml = shared_module('libnvidia-ml', 'mock_nvml.c', name_prefix: '', name_suffix: 'so.1')
slow_users = shared_module('slow-users', 'slow_users.c', override_options: 'b_sanitize=none')

foreach run : [
  ['backstop', 'host', 'slow'],
  ['config', 'host'],
  ['connections', 'host'],
  ['limits', 'host'],
  ['lookups', 'host'],
  ['memory', 'host'],
  ['private', 'host'],
  ['requests', 'host'],
  ['restart', 'host'],
  ['restart', 'cuda', 'gpu'],
  ['service', 'host'],
  ['surroundings', 'host'],
  ['users', 'host'],
  ['vault', 'host'],
  ['workers', 'host'],
  ['device', 'host'],
  ['device', 'cuda', 'gpu'],
  ['sharing', 'host'],
  ['sharing', 'cuda', 'gpu'],
  ['turns', 'host'],
]
  test(
    'daemon-@0@-@1@'.format(run[0], run[1]),
    find_program('/usr/bin/python3', 'python3'),
    args: [
      ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider'],
      meson.current_source_dir() / 'test_@0@.py'.format(run[0]),
    ],
    env: {
      'GPUTASK_DAEMON': gputaskd.full_path(),
      'GPUTASK_WORKER': gputask_worker.full_path(),
      'GPUTASK_TEST_COMMAND': gputask_cli.full_path(),
      'GPUTASK_TEST_DEVICE': run[1],
      'GPUTASK_TEST_NVML': mock_nvml.full_path(),
      'GPUTASK_TEST_PROBE': daemon_probe.full_path(),
      'GPUTASK_TEST_PROTO': meson.project_source_root() / 'proto',
      'GPUTASK_TEST_SLOW_USERS': slow_users.full_path(),
      'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
    },
    # To depend on a library of this folder puts the mock NVML on the path, ahead of the real one.
    depends: [gputask_cli, gputaskd, gputask_worker, daemon_probe, daemon_actor]
    + (run[1] == 'cuda' ? [] : [mock_nvml, slow_users]),
    # It measures shares of the GPU, and fills its memory.
    is_parallel: run != ['sharing', 'cuda', 'gpu'],
    suite: run.get(2, 'daemon'),
    timeout: 300,
  )
endforeach
