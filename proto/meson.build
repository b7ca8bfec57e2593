sodium = dependency('libsodium')

proto_lib = static_library('sluice_proto',
  files('cause.c', 'conn.c', 'engine.c', 'handshake.c', 'packet.c', 'scheduler.c', 'wire.c',
    'base/extents.c', 'base/pieces.c', 'base/slab.c', 'base/table.c', 'base/wheel.c',
    'ops/atomic.c', 'ops/match.c', 'ops/posted.c', 'ops/regions.c', 'ops/rma.c',
    'ops/unexpected.c',
    'path/acks.c', 'path/congestion.c', 'path/endpoint_window.c', 'path/loss_rate.c',
    'path/path.c', 'path/pmtud.c', 'path/reordering.c',
    'seal/cipher.c', 'seal/keys.c', 'seal/noise.c', 'seal/session.c', 'stream/backlog.c',
    'stream/credit_pool.c', 'stream/eager.c', 'stream/recvq.c', 'stream/reference.c',
    'stream/rndv_recv.c', 'stream/rndv_send.c', 'stream/rx_credit.c', 'stream/sendq.c',
    'stream/shares.c', 'stream/stream.c',
    'stream/tx_credit.c', 'stream/unexp_budget.c'),
  include_directories: root_include,
  dependencies: [dependency('libisal'), sodium, cc.find_library('m')],
  pic: true)

proto_dep = declare_dependency(link_with: proto_lib, include_directories: root_include)

# The back ends of AES-GCM that can be built here. One becomes a module, and the tests run them all.
aes_choice = get_option('aes')
if aes_choice == 'auto'
  aes_choice = host_machine.cpu_family() == 'x86_64' ? 'ipsec-mb' : 'openssl'
endif
aes_back_ends = {}
foreach name, needs : {
  'ipsec-mb': cc.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h',
    required: aes_choice == 'ipsec-mb'),
  'openssl': dependency('libcrypto', required: aes_choice == 'openssl'),
}
  if needs.found()
    aes_back_ends += {name.underscorify(): {'needs': [needs],
      'sources': files('seal/aes_@0@.c'.format(name.underscorify()))}}
  endif
endforeach

# Each module names its sources and what they need. drivers/module.h says what a module is.
aes_module = aes_back_ends[aes_choice.underscorify()]
modules = {'aes': {'sources': aes_module['sources'] + files('seal/aes_module.c'),
  'needs': aes_module['needs'] + declare_dependency(
    compile_args: '-DAES_BACK_END=aes_' + aes_choice.underscorify())}}
