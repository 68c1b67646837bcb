# Each checks its own results. These are its arguments as a test.
example_arguments = {
  'axpy': [meson.current_source_dir() / 'axpy.cu'],
  'cholesky': [],
  'event_loop': [],
  'pipeline': [],
  'plan': [],
}

examples = {}
foreach name, arguments : example_arguments
  example = executable(name, name + '.c', dependencies: [libgputask, libm])
  examples += {name: example}
  foreach device, suite : {'host': 'examples', 'cuda': 'gpu'}
    test(
      'example-@0@-@1@'.format(name, device),
      find_program('/bin/sh'),
      args: [meson.current_source_dir() / 'with-daemon.sh', example.full_path()] + arguments,
      env: {
        'GPUTASK_DAEMON': gputaskd.full_path(),
        'GPUTASK_WORKER': gputask_worker.full_path(),
        'GPUTASK_TEST_DEVICE': device,
        'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
      },
      depends: [example, gputaskd, gputask_worker],
      suite: suite,
      timeout: 120,
    )
  endforeach
endforeach
