proto_lib = static_library('sluice_proto',
  files('access.c', 'acks.c', 'allowance.c', 'arrival.c', 'backlog.c', 'bulk.c', 'commons.c',
    'congestion.c', 'conn.c', 'convoy.c', 'dealings.c', 'ending.c', 'express.c', 'handshake.c',
    'inbox.c', 'input.c', 'labelled.c', 'lodge.c', 'offer.c', 'opening.c', 'outbox.c', 'output.c',
    'parcel.c', 'path.c', 'pool.c', 'pull.c', 'ranges.c', 'recovery.c', 'regions.c', 'reply.c',
    'reservation.c', 'run.c', 'slab.c', 'streams.c', 'table.c', 'timers.c', 'window.c', 'wire.c'),
  include_directories: root_include,
  dependencies: [dependency('libsodium'), cc.find_library('m')],
  pic: true)

proto_dep = declare_dependency(link_with: proto_lib, include_directories: root_include)
