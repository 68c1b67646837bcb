if not have_python
  subdir_done()
endif

test(
  'layers',
  python,
  args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', meson.current_source_dir()],
  env: {
    'GPUTASK_TEST_ROOT': meson.project_source_root(),
    'GPUTASK_TEST_BUILD': meson.project_build_root(),
  },
  depends: [gputask_cli, gputaskd, gputask_worker],
  suite: 'source',
)
