# Machine code for each family of GPUs, so that a worker starts without compiling, and PTX for later
# ones.
builtin_families = 'sm_90'
if 'sm_120' in run_command(nvcc, '--list-gpu-code', check: true).stdout()
  builtin_families += ',sm_100,sm_120'
endif
builtin_code = {}
foreach format, targets : {
  'fatbin': [
    '-gencode=arch=compute_75,code=[sm_75,sm_80]',
    '-gencode=arch=compute_90,code=[@0@,compute_90]'.format(builtin_families),
  ],
  'ptx': '-arch=compute_75',
}
  builtin_code += {
    format: custom_target(
      input: 'builtin.cu',
      output: 'builtin.' + format,
      depend_files: ['builtin.h', 'matrix.cuh', '../loop.h'],
      command: [nvcc, '-' + format, targets, '@INPUT@', '-o', '@OUTPUT@'],
    ),
  }
endforeach
# For a driver that is older than this toolkit, or a GPU that the toolkit has dropped: the same PTX,
# marked as that of CUDA 12.4 for the oldest GPU. `./dev cuda12` checks that it is valid as such.
builtin_portable = custom_target(
  input: builtin_code['ptx'],
  output: 'builtin_portable.ptx',
  command: ['sed', 's/^.version .*/.version 8.4/; s/^.target .*/.target sm_70/', '@INPUT@'],
  capture: true,
)
builtin_images = []
foreach name, code : {'builtin_image': builtin_code['fatbin'], 'builtin_portable': builtin_portable}
  builtin_images += custom_target(
    input: code,
    output: name + '.h',
    command: [
      find_program(cuda_root / 'bin/bin2c', 'bin2c'),
      ['--static', '--const', '--type', 'longlong', '--padd', '0', '--name', name],
      '@INPUT@',
    ],
    capture: true,
  )
endforeach

cuda_driver = declare_dependency(
  dependencies: [common, dependency('dl')],
  link_with: static_library('cuda-driver', 'driver.c', dependencies: [common, cuda_headers]),
)
cuda_device = declare_dependency(
  dependencies: [cuda_driver, threads],
  link_with: static_library(
    'cuda-device',
    builtin_images,
    'command.c',
    'cuda_device.c',
    'gpu.c',
    'graph.c',
    'launch.c',
    'launcher.c',
    'libraries.c',
    'listing.c',
    'memory.c',
    'module.c',
    'printing.c',
    'queue.c',
    'routines.c',
    'stream.c',
    'watcher.c',
    dependencies: [common, threads, cuda_headers],
  ),
)
