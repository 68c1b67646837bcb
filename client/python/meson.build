python = import('python').find_installation(required: get_option('python'))
have_python = python.found() and python.language_version().version_compare('>=3.11')
if have_python
  python_dependency = python.dependency(required: get_option('python'), include_type: 'system')
  have_python = python_dependency.found()
endif
if not have_python
  subdir_done()
endif

python_headers = python_dependency.partial_dependency(compile_args: true, includes: true)
package_dir = python.get_install_dir(pure: false, subdir: 'gputask')
native_sources = files(
  'native/argument.c',
  'native/batch.c',
  'native/buffer.c',
  'native/connection.c',
  'native/connection_type.c',
  'native/data.c',
  'native/dlpack.c',
  'native/guarded.c',
  'native/handle.c',
  'native/launch.c',
  'native/lock.c',
  'native/module.c',
  'native/native.c',
  'native/region.c',
  'native/round_trip.c',
  'native/session.c',
  'native/tables.c',
  'native/tasks.c',
  'native/tickets.c',
  'native/trail.c',
)

subdir('gputask')
if get_option('wheel')
  subdir('wheel')
endif

# What an ordinary interpreter needs to import a sanitized build. Python itself leaks.
python_sanitizer = {}
if get_option('b_sanitize').contains('address')
  runtime = run_command(cc.cmd_array(), '-print-file-name=libasan.so', check: true).stdout().strip()
  python_sanitizer = {'LD_PRELOAD': runtime, 'ASAN_OPTIONS': 'detect_leaks=0'}
endif
