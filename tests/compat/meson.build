# Each release has a folder here. The last is the one to record.
releases = ['0.1']

release_programs = []
foreach release : releases
  release_programs += executable('program-' + release, release / 'program.c', link_with: library)
endforeach

print_input = executable('print-input', 'print_input.c', dependencies: runner)

compat_python = find_program('/usr/bin/python3', 'python3')
compat_depends = [release_programs, print_input, gputask_cli, gputaskd, gputask_worker]
compat_environment = {
  'GPUTASK_COMMAND': gputask_cli.full_path(),
  'GPUTASK_DAEMON': gputaskd.full_path(),
  'GPUTASK_WORKER': gputask_worker.full_path(),
  'GPUTASK_TEST_LIBRARY': library.full_path(),
  'GPUTASK_TEST_PROGRAMS': meson.current_build_dir(),
  'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
}

test(
  'compat',
  compat_python,
  args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', meson.current_source_dir()],
  env: compat_environment,
  depends: compat_depends,
  suite: 'compat',
  timeout: 300,
)
run_target(
  'record-release',
  command: [compat_python, '-B', files('record.py'), releases[-1]],
  env: compat_environment,
  depends: compat_depends,
)
