cli_python = find_program('/usr/bin/python3', 'python3')
cli_suites = {
  'host': [
    'refusals',
    'syntax',
    'arrays',
    'tasks',
    'modules',
    'subscripts',
    'outputs',
    'command',
    'queued',
    'workloads',
    'examples',
    'graph',
    'trace',
    'observing',
    'completion',
    'slurm',
  ],
  'cuda': ['tasks', 'modules', 'subscripts', 'workloads', 'examples', 'trace'],
}

foreach device, names : cli_suites
  foreach name : names
    test(
      'cli-@0@-@1@'.format(name, device),
      cli_python,
      args: [
        ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider'],
        meson.current_source_dir() / 'test_' + name + '.py',
      ],
      env: {
        'GPUTASK_COMMAND': gputask_cli.full_path(),
        'GPUTASK_COMPLETION': meson.project_source_root() / 'client' / 'cli' / 'gputask.bash',
        'GPUTASK_DAEMON': gputaskd.full_path(),
        'GPUTASK_WORKER': gputask_worker.full_path(),
        'GPUTASK_EXAMPLE_JOBS': meson.project_source_root() / 'examples' / 'jobs',
        'GPUTASK_TEST_DEVICE': device,
        'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
      },
      depends: [gputask_cli, gputaskd, gputask_worker],
      suite: device == 'cuda' ? 'gpu' : 'cli',
      timeout: 600,
    )
  endforeach
endforeach
