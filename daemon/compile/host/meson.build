host_headers = custom_target(
  input: files(
    '../../device/headers/gputask/abi.h',
    'headers/cooperative_groups.h',
    'headers/cuda_fp16.h',
    'headers/gputask/builtins.h',
    'headers/gputask/functions.h',
    'headers/gputask/grid.h',
    'headers/gputask/group.h',
    'headers/gputask/integers.h',
    'headers/gputask/intrinsics.h',
    'headers/gputask/prelude.h',
    'headers/gputask/refused.h',
    'headers/gputask/rounding.h',
    'headers/gputask/special.h',
    'headers/gputask/team.h',
  ),
  output: 'headers.c',
  command: [embed, '@OUTPUT@', 'host_headers', '@INPUT@'],
)

host_compiler = declare_dependency(
  link_with: static_library('host_compiler', 'compiler.c', host_headers, dependencies: common),
  dependencies: common,
)
