compile_test = executable(
  'test-compile',
  'binaries.c',
  'children.c',
  'limits.c',
  'loops.c',
  'main.c',
  'maps.c',
  'modules.c',
  'nvrtc.c',
  'reductions.c',
  'rig.c',
  'signatures.c',
  'sources.c',
  'tiles.c',
  'walks.c',
  c_args: '-Wno-missing-field-initializers',
  dependencies: [check, cuda_device, host_device, libm, compile],
)
compile_test_env = {
  'COMPILE_TEST_BINARIES': meson.current_build_dir(),
  'COMPILE_TEST_EXAMPLES': meson.project_source_root() / 'examples',
  'COMPILE_TEST_SOURCES': meson.current_source_dir(),
  'COMPILE_TEST_TESTS': meson.project_source_root() / 'tests',
  'GPUTASK_TEST_DEVICE': 'host',
  'XDG_CACHE_HOME': meson.project_build_root() / 'cache',
}
foreach group : ['device', 'host']
  test('compile-' + group, compile_test, args: group, env: compile_test_env, timeout: 300)
endforeach

if not have_cuda
  subdir_done()
endif

compile_test_binaries = []
foreach format, targets : {
  'cubin': ['-arch=sm_90'],
  'fatbin': ['-arch=sm_75', '-gencode=arch=compute_89,code=sm_89'],
  'ptx': ['-arch=sm_90'],
}
  compile_test_binaries += custom_target(
    input: 'binary.cu',
    output: 'binary.' + format,
    command: [nvcc, '-' + format, targets, '@INPUT@', '-o', '@OUTPUT@'],
    build_by_default: true,
  )
endforeach
test(
  'compile-nvrtc',
  compile_test,
  args: 'nvrtc',
  env: compile_test_env,
  depends: compile_test_binaries,
  timeout: 300,
)
test(
  'compile-device-cuda',
  compile_test,
  args: 'device',
  env: compile_test_env + {'GPUTASK_TEST_DEVICE': 'cuda'},
  suite: 'gpu',
  timeout: 300,
)
