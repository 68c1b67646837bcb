protobuf_c = dependency('libprotobuf-c')
protoc = find_program('protoc-c')

proto_sources = [files('arena.c', 'channel.c', 'mailbox.c', 'process.c', 'socket.c')]
proto_headers = []
foreach name : ['session', 'control', 'queue']
  generated = custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [
      protoc,
      '--proto_path', meson.project_source_root(),
      '--c_out', meson.project_build_root(),
      meson.current_source_dir() / name + '.proto',
    ],
  )
  proto_sources += generated
  proto_headers += generated[1]
endforeach

proto = declare_dependency(
  sources: proto_headers,
  dependencies: [common, protobuf_c],
  link_with: static_library('proto', proto_sources, dependencies: [common, protobuf_c]),
)
