measures = declare_dependency(
  include_directories: includes,
  link_with: static_library(
    'measures',
    'measures/arrays.c',
    'measures/cholesky.c',
    'measures/harness.c',
    'measures/prepared.c',
    'measures/processes.c',
    'measures/shapes.c',
    'measures/tasks.c',
    include_directories: includes,
  ),
)

programs = {
  'command': gputask_cli,
  'daemon': gputaskd,
  'worker': gputask_worker,
  'ours': executable(
    'ours',
    'ours/arrays.c',
    'ours/main.c',
    'ours/matrix.c',
    'ours/runner.c',
    'ours/session.c',
    'ours/usage.c',
    dependencies: [measures, libgputask],
  ),
}
if check.found()
  programs += {'null-worker': null_worker}
endif
if have_python
  programs += {'python-package': python_native}
endif
if have_cuda
  subdir('peers')
endif

# Tells the driver where each program is, in a way that survives moving the build folder.
places = []
foreach name, program : programs
  places += name + ' ' + program.full_path().replace(meson.project_build_root() + '/', '')
endforeach
if have_python and 'LD_PRELOAD' in python_sanitizer
  places += 'python-sanitizer ' + python_sanitizer['LD_PRELOAD']
endif
configure_file(
  input: 'programs.txt.in',
  output: 'programs.txt',
  configuration: {'places': '\n'.join(places)},
)

if check.found() and have_python
  test(
    'bench',
    python,
    args: [
      '-B', meson.current_source_dir() / 'driver',
      '--build', meson.project_build_root(),
      '--trial',
    ],
    env: {'XDG_CACHE_HOME': meson.project_build_root() / 'cache'},
    suite: 'bench',
    timeout: 300,
  )
endif
