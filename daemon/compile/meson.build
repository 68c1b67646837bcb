embed = find_program('embed.py')
subdir('host')
cuda_compiler = declare_dependency()
if have_cuda
  subdir('cuda')
endif

common_headers = custom_target(
  input: files(
    '../device/headers/gputask/parameter.h',
    '../device/headers/gputask/passes.h',
    'headers/assert.h',
    'headers/gputask/describe.h',
    'headers/gputask/check.h',
    'headers/gputask/collect.h',
    'headers/gputask/f16.h',
    'headers/gputask/fused.h',
    'headers/gputask/loop.h',
    'headers/gputask/map.h',
    'headers/gputask/partials.h',
    'headers/gputask/pointer.h',
    'headers/gputask/print.h',
    'headers/gputask/reduced.h',
    'headers/gputask/ring.h',
    'headers/gputask/rounds.h',
    'headers/gputask/standard.h',
    'headers/gputask/std.h',
    'headers/gputask/tiles.h',
    'headers/stdint.h',
  ),
  output: 'headers.c',
  command: [embed, '@OUTPUT@', 'common_headers', '@INPUT@'],
)

# Only the demangler is taken from it, so the worker needs no C++ library to run.
demangler = cc.find_library('supc++', static: true)
compile_needs = [common, demangler, libuv, dependency('nettle'), host_compiler, cuda_compiler]
compile = declare_dependency(
  link_with: static_library(
    'compile',
    'build.c',
    'cache.c',
    'child.c',
    'children.c',
    'compilation.c',
    'format.c',
    'fusion_source.c',
    'image.c',
    'instances.c',
    'loop_barriers.c',
    'loop_layout.c',
    'loop_pieces.c',
    'loop_source.c',
    'loop_steps_source.c',
    'loop_tiles.c',
    'loop_tiles_source.c',
    'map_kernel.c',
    'map_launch.c',
    'map_mistakes.c',
    'map_source.c',
    'map_walk.c',
    'names.c',
    'options.c',
    'output.c',
    'program.c',
    'ptx.c',
    'record.c',
    'reduce_atomics.c',
    'reduce_divide.c',
    'reduce_launch.c',
    'reduce_plan.c',
    'reduce_source.c',
    'resolve.c',
    'session.c',
    'signature.c',
    'source.c',
    'workspace.c',
    common_headers,
    dependencies: compile_needs,
  ),
  dependencies: compile_needs,
)
