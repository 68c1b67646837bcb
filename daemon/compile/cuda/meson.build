nvrtc_headers = custom_target(
  input: files(
    'headers/gputask/builtins.h',
    'headers/gputask/grid.h',
    'headers/gputask/group.h',
    'headers/gputask/prelude.h',
    'headers/gputask/team.h',
    'headers/gputask/walks.h',
  ),
  output: 'headers.c',
  command: [embed, '@OUTPUT@', 'nvrtc_headers', '@INPUT@'],
)

cuda_compiler = declare_dependency(
  link_with: static_library(
    'cuda_compiler',
    'compiler.c',
    'head_start.c',
    'library.c',
    'prologue.c',
    'sequence.c',
    nvrtc_headers,
    dependencies: [common, cuda_headers, dependency('nettle')],
  ),
  dependencies: [common, cuda_driver],
)
