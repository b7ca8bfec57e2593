proto_lib = static_library('sluice_proto',
  files('acks.c', 'allowance.c', 'backlog.c', 'bulk.c', 'commons.c', 'congestion.c', 'conn.c', 'handshake.c',
    'inbox.c', 'input.c', 'outbox.c', 'output.c', 'parcel.c', 'path.c', 'pool.c',
    'ranges.c', 'recovery.c', 'slab.c', 'timers.c', 'window.c', 'wire.c'),
  include_directories: root_include,
  dependencies: [dependency('libsodium'), cc.find_library('m')],
  pic: true)

proto_dep = declare_dependency(link_with: proto_lib, include_directories: root_include)
