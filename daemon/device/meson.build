subdir('host')
if have_cuda
  subdir('cuda')
else
  cuda_device = declare_dependency(
    link_with: static_library('no_cuda', 'no_cuda.c', dependencies: common),
  )
endif
device_open_source = files('open.c')
