proto_lib = static_library('sluice_proto',
  files('conn.c', 'conn_ext.c', 'ending.c', 'engine.c', 'handshake.c', 'input.c', 'opening.c',
    'output.c', 'rx_burst.c', 'send_inline.c', 'tx_burst.c', 'wire.c', 'base/ranges.c',
    'base/slab.c', 'base/table.c', 'base/timers.c', 'ops/dispatch.c', 'ops/regions.c',
    'ops/rma_initiator.c', 'ops/rma_target.c', 'path/acks.c', 'path/congestion.c', 'path/pmtud.c',
    'path/recovery.c', 'stream/backlog.c', 'stream/credit_pool.c', 'stream/pull.c',
    'stream/recvq.c', 'stream/reservation.c', 'stream/rndv_recv.c', 'stream/rndv_send.c',
    'stream/rndv_txq.c', 'stream/rx_credit.c', 'stream/rx_desc.c', 'stream/sendq.c',
    'stream/tx_credit.c', 'stream/tx_desc.c', 'stream/unexp_budget.c'),
  include_directories: root_include,
  dependencies: [dependency('libsodium'), cc.find_library('m')],
  pic: true)

proto_dep = declare_dependency(link_with: proto_lib, include_directories: root_include)
