# The build folder gets the whole package, so that PYTHONPATH=BUILD/client/python imports it.
python_sources = [
  '__init__.py',
  '_acquisition.py',
  '_arguments.py',
  '_buffer.py',
  '_bytecode.py',
  '_client.py',
  '_cuda.py',
  '_device.py',
  '_errors.py',
  '_fork.py',
  '_handle.py',
  '_interrupts.py',
  '_module.py',
  '_native.pyi',
  '_plan.py',
  '_randomness.py',
  '_rebinding.py',
  '_recording.py',
  '_routines.py',
  '_session.py',
  '_ticket.py',
  '_values.py',
  '_waiting.py',
  '_work.py',
  'py.typed',
]
python.install_sources(python_sources, subdir: 'gputask', pure: false, install_tag: 'python')

python_native = shared_module(
  '_native',
  native_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  dependencies: [python_headers, libgputask, common],
  gnu_symbol_visibility: 'hidden',
  install: not get_option('wheel'),
  install_dir: package_dir,
  install_rpath: get_option('prefix') == '/usr' ? '' : get_option('prefix') / get_option('libdir'),
)

python_package = [python_native]
foreach name : python_sources
  python_package += import('fs').copyfile(name)
endforeach
