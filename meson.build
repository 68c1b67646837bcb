project(
  'gputask',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGPUTASK_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wformat=2',
  '-Wno-format-nonliteral',
  '-Wvla',
  language: 'c',
)
if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif
includes = include_directories('.', 'include')

# Only the toolkit's headers are needed to build: its libraries are loaded at run time.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
have_cuda = nvcc.found()
cuda_headers = declare_dependency()
if have_cuda
  fs = import('fs')
  cuda_root = fs.parent(fs.parent(nvcc.full_path()))
  cuda_include = cuda_root / 'include'
  if not fs.exists(cuda_include / 'cuda.h') # As in a conda environment.
    cuda_include = cuda_root / 'targets' / host_machine.cpu_family() + '-linux' / 'include'
  endif
  cuda_headers = declare_dependency(compile_args: ['-isystem', cuda_include])
  cuda_version = cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>', dependencies: cuda_headers)
  assert(
    cuda_version.to_int() >= 12040,
    nvcc.full_path() + ' is older than CUDA 12.4: put a newer one on PATH, or give -Dcuda=disabled',
  )
endif
have_nvtx = cc.has_header(
  'nvtx3/nvToolsExt.h',
  dependencies: cuda_headers,
  required: get_option('nvtx'),
)
add_project_arguments(
  '-DHAVE_CUDA=@0@'.format(have_cuda.to_int()),
  '-DHAVE_NVTX=@0@'.format(have_nvtx.to_int()),
  language: 'c',
)

threads = dependency('threads')
libm = cc.find_library('m')
libuv = dependency('libuv')

subdir('common')
subdir('proto')
subdir('client/lib')
subdir('client/job')
subdir('client/runner')
subdir('client/cli')
subdir('daemon/device')
subdir('daemon/compile')
subdir('daemon/engine')
subdir('daemon/worker')
subdir('daemon/supervisor')
subdir('client/python')
if not get_option('wheel')
  subdir('systemd')
  subdir('man')
endif
if get_option('tests').allowed()
  subdir('examples')
  subdir('tests')
  subdir('bench')
endif

summary(
  {
    'Devices': have_cuda ? 'cuda, host' : 'host alone (no CUDA Toolkit)',
    'NVTX': have_nvtx,
  },
  bool_yn: true,
)
