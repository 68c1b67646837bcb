if not have_python
  subdir_done()
endif

python_variables = []
foreach name, value : python_sanitizer
  python_variables += name + '=' + value
endforeach

test(
  'docs',
  python,
  args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', meson.current_source_dir()],
  env: {
    'GPUTASK_COMMAND': gputask_cli.full_path(),
    'GPUTASK_RUNNER': gputask_cli.full_path(),
    'GPUTASK_DAEMON': gputaskd.full_path(),
    'GPUTASK_WORKER': gputask_worker.full_path(),
    'GPUTASK_TEST_ROOT': meson.project_source_root(),
    'GPUTASK_TEST_CFLAGS': '-Wall -Werror' + (
      get_option('b_sanitize') == 'none' ? '' : ' -fsanitize=' + get_option('b_sanitize')
    ),
    'GPUTASK_TEST_PYTHON_ENV': ' '.join(python_variables),
    'LD_LIBRARY_PATH': meson.project_build_root() / 'client/lib',
    'PKG_CONFIG_PATH': meson.project_build_root() / 'meson-uninstalled',
    'PYTHONPATH': meson.project_build_root() / 'client/python',
    'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
  },
  depends: [gputask_cli, gputaskd, gputask_worker, python_package],
  suite: 'docs',
  timeout: 600,
)
