subdir('dial')

library_sources = files(
  'acquire.c',
  'area.c',
  'batch.c',
  'buffer.c',
  'call.c',
  'client.c',
  'connect.c',
  'copier.c',
  'fork.c',
  'includes.c',
  'launch.c',
  'map.c',
  'map_cache.c',
  'module.c',
  'named.c',
  'names.c',
  'on_answer.c',
  'on_callback.c',
  'on_done.c',
  'origin.c',
  'plan.c',
  'question.c',
  'replies.c',
  'requests.c',
  'save.c',
  'session.c',
  'sources.c',
  'staging.c',
  'swap.c',
  'table.c',
  'task.c',
  'tickets.c',
  'trace.c',
  'transfer.c',
  'wait.c',
  'watch.c',
)
version_script = meson.current_source_dir() / 'libgputask.map'

library = shared_library(
  'gputask',
  library_sources,
  dial_sources,
  dependencies: [proto, dependency('threads')],
  include_directories: includes,
  c_args: '-fno-semantic-interposition',
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: version_script,
  version: meson.project_version(),
  install: true,
)
libgputask = declare_dependency(link_with: library, include_directories: includes)

install_headers(meson.project_source_root() / 'include/gputask.h')
import('pkgconfig').generate(
  library,
  description: 'Run GPU tasks through the gputask daemon',
)
