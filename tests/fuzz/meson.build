# scripts/fuzz.sh makes a build in which these are fuzzers. In any other they replay their seeds.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')

script_sources = ['script.c', fuzzing ? 'mutator.c' : []]
fuzz_targets = {
  'config': {'dependencies': supervisor},
  'job': {'dependencies': job},
  'npy': {'dependencies': job},
  'requests': {
    'sources': [script_sources, 'fake_builds.c', '../workers/null_device.c'],
    'dependencies': [worker_core, host_device],
    'replaces': ['arguments_convert', 'build_start', 'expected_init'],
  },
  'supervisor': {
    'sources': [script_sources, 'fake_children.c'],
    'dependencies': supervisor,
    'replaces': [
      'child_is_stopped',
      'child_kill',
      'child_pid',
      'child_start',
      'family_signal',
      'users_is_admin',
      'uv_run',
      'uv_signal_start',
    ],
  },
}

foreach name, target : fuzz_targets
  link_args = fuzzing ? ['-fsanitize=fuzzer'] : []
  foreach function : target.get('replaces', [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  program = executable(
    'fuzz-' + name,
    name + '.c',
    target.get('sources', []),
    fuzzing ? [] : 'replay.c',
    dependencies: target['dependencies'],
    link_args: link_args,
  )
  if not fuzzing
    test('fuzz-' + name, program, args: meson.current_source_dir() / 'seeds' / name, timeout: 120)
  endif
endforeach
