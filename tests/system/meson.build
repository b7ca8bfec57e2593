network = find_program('network.sh')

# Each scenario, and the kinds of device on hosts a and b that it runs with.
with_sockets = [['xdp:', 'udp'], ['packet:', 'udp']]
each_sender = with_sockets + [['udp', 'xdp:']]
scenarios = {
  'plain': with_sockets + [['udp', 'udp'], ['xdp:', 'xdp:'], ['xdp:', 'packet:']],
  'offloads': with_sockets + [['udp', 'udp']],
  'queues': with_sockets,
  'loss': with_sockets,
  'flipped_bits': with_sockets,
  'duplicates': with_sockets,
  'reordering': with_sockets,
  'ecn_marks': with_sockets,
  'jumbo': with_sockets,
  'narrow_hop': each_sender,
  'silent_narrow_hop': each_sender,
  'next_hop_changes': each_sender,
  'next_hop_vanishes': each_sender,
  'link_flaps': each_sender,
  'kernel_lives_on': [['udp', 'xdp:'], ['udp', 'packet:']],
  'failures_to_start': with_sockets,
}

# Both ends spin, so these run one at a time. The matrix has all but each scenario's first pair.
foreach scenario, pairs : scenarios
  foreach pair : pairs
    test('-'.join(scenario, pair).replace(':', ''), network, args: [sluice_command, scenario, pair],
      suite: pair == pairs[0] ? 'system' : ['system', 'slow', 'pairs'], is_parallel: false,
      timeout: 90)
  endforeach
endforeach

# The same with keys. A full run has these, and the matrix has the rest.
sealed_early = ['jumbo-xdp-udp', 'silent_narrow_hop-packet-udp', 'offloads-udp-udp']
foreach scenario, pairs : scenarios
  foreach pair : scenario == 'failures_to_start' ? [] : pairs
    name = '-'.join(scenario, pair).replace(':', '')
    test('sealed-' + name, network, args: [sluice_command, scenario, pair],
      env: {'SLUICE_TEST_SEALED': '1'}, is_parallel: false, timeout: 90,
      suite: ['system', 'sealed'] + (name in sealed_early ? ['full'] : ['slow', 'pairs']))
  endforeach
endforeach

actor = executable('actor', 'actor.c', link_args: '-Wl,--wrap=noise_generate_keypair',
  dependencies: [sluice_internal_dep, all_aes, without_lto])
sealed = find_program('sealed.sh')

# The listener's device and address, the caller's, and whether packets are encrypted.
sealed_devices = {
  'shm': ['shm', ':7000', 'shm', ':7001', '0'],
  'memif': ['memif:link', '198.18.0.1:7000', 'memif:link', '198.18.0.2:7000', '1'],
  'endpoints': ['udp,endpoints=2', '127.0.0.1:7000', 'udp,endpoints=2', '127.0.0.1:', '1'],
}
foreach name, ends : sealed_devices
  test('sealed-' + name, sealed, args: [meson.project_build_root(), 'device', ends],
    depends: actor, suite: ['system', 'sealed', 'full'], timeout: 90)
endforeach

foreach scenario : ['wildcard', 'self', 'masquerade', 'dnat', 'restart']
  foreach kind : ['udp', 'daemon'] + (have_xdp ? ['xdp:'] : []) + (have_packet ? ['packet:'] : [])
    if kind == 'udp'
      when = []
    elif kind != 'packet:' and scenario == 'wildcard'
      when = ['full']
    else
      when = ['slow', 'pairs']
    endif
    test('-'.join('sealed', scenario, kind.strip(':')), sealed,
      args: [meson.project_build_root(), scenario, kind], depends: [actor, sluiced],
      suite: ['system', 'sealed'] + when, timeout: 90)
  endforeach
endforeach

# It reads all of a process's memory, of which a sanitizer has terabytes.
if get_option('b_sanitize') == 'none'
  test('sealed-crossing', sealed, args: [meson.project_build_root(), 'crossing', '256'],
    depends: [actor, sluiced], suite: ['system', 'sealed', 'full'], is_parallel: false,
    timeout: 300)
endif

test('loss-256M-xdp-udp', network, args: [sluice_command, 'loss', 'xdp:', 'udp', '256'],
  suite: ['system', 'slow', 'pairs'], is_parallel: false, timeout: 300)

if have_xdp and have_packet
  test('recipes', find_program('recipes.sh'), args: sluice_command, suite: 'slow', timeout: 300)
endif
