common = declare_dependency(
  include_directories: includes,
  dependencies: libm,
  link_with: static_library(
    'common',
    'error.c',
    'must.c',
    'number.c',
    'operand.c',
    'ops/routines.c',
    'quantity.c',
    'sealed.c',
    'type_set.c',
    'types.c',
    include_directories: includes,
  ),
)
