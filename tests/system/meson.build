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
  'ports_die': each_sender,
  'one_port_passes': with_sockets,
  'rebinding': [['udp', 'udp']] + each_sender,
  'renumbering': each_sender,
  'interface_fails_silently': [['xdp:', 'xdp:'], ['udp', 'packet:']],
  'interface_loses_carrier': each_sender,
  'interface_goes_down': [['udp', 'xdp:'], ['xdp:', 'udp'], ['udp', 'packet:']],
  'neighbours': [['udp', 'xdp:'], ['xdp:', 'udp']],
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

# The same with keys, and over IPv6. A full run has these, and the matrix has the rest.
ipv6 = {'SLUICE_TEST_IPV6': '1'}
early = ['sealed-jumbo-xdp-udp', 'sealed-silent_narrow_hop-packet-udp', 'sealed-offloads-udp-udp',
  'ipv6-plain-xdp-packet', 'ipv6-narrow_hop-packet-udp', 'ipv6-offloads-udp-udp',
  'ipv6-sealed-wildcard-daemon']
foreach variant, env : {'sealed': {'SLUICE_TEST_SEALED': '1'}, 'ipv6': ipv6}
  foreach scenario, pairs : scenarios
    foreach pair : variant == 'sealed' and scenario == 'failures_to_start' ? [] : pairs
      name = '-'.join(variant, scenario, pair).replace(':', '')
      test(name, network, args: [sluice_command, scenario, pair], env: env, is_parallel: false,
        suite: ['system', variant] + (name in early ? ['full'] : ['slow', 'pairs']), timeout: 90)
    endforeach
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
test('ipv6-sealed-endpoints', sealed, env: ipv6, args: [meson.project_build_root(), 'device',
    'udp,endpoints=2', '[::1]:7000', 'udp,endpoints=2', '[::1]:', '1'],
  depends: actor, suite: ['system', 'ipv6', 'slow', 'pairs'], timeout: 90)

foreach scenario : ['wildcard', 'self', 'masquerade', 'dnat', 'restart']
  foreach kind : ['udp', 'daemon'] + (have_xdp ? ['xdp:'] : []) + (have_packet ? ['packet:'] : [])
    if kind == 'udp'
      when = []
    elif kind != 'packet:' and scenario == 'wildcard'
      when = ['full']
    else
      when = ['slow', 'pairs']
    endif
    name = '-'.join('sealed', scenario, kind.strip(':'))
    args = [meson.project_build_root(), scenario, kind]
    test(name, sealed, args: args, depends: [actor, sluiced], suite: ['system', 'sealed'] + when,
      timeout: 90)
    test('ipv6-' + name, sealed, args: args, env: ipv6, depends: [actor, sluiced],
      suite: ['system', 'ipv6'] + ('ipv6-' + name in early ? ['full'] : ['slow', 'pairs']),
      timeout: 90)
  endforeach
endforeach

refusals = find_program('refusals.sh')
foreach kind : ['udp', 'daemon'] + (have_xdp ? ['xdp:'] : []) + (have_packet ? ['packet:'] : [])
  foreach prefix, env : {'': {}, 'ipv6-': ipv6}
    test(prefix + 'killed-' + kind.strip(':'), refusals, env: env, depends: [actor, sluiced],
      args: [meson.project_build_root(), 'killed', kind], timeout: 90,
      suite: prefix == '' ? 'system' : ['system', 'ipv6', 'slow', 'pairs'])
  endforeach
endforeach
test('fail-fast-daemon-restart', refusals, args: [meson.project_build_root(), 'daemon_restart'],
  depends: [actor, sluiced], suite: 'system', timeout: 90)

patience = find_program('patience.sh')
foreach kind, more : {'udp': ['link_down', 'firewall'], 'shm': []}
  foreach scenario : ['stopped', 'killed', 'connect', 'unset'] + more
    name = '-'.join('patient', scenario, kind)
    args = [meson.project_build_root(), scenario, kind]
    test(name, patience, args: args, depends: actor, suite: 'system', timeout: 90)
    if kind == 'udp'
      test('ipv6-' + name, patience, args: args, env: ipv6, depends: actor,
        suite: ['system', 'ipv6', 'slow', 'pairs'], timeout: 90)
    endif
  endforeach
endforeach

# It reads all of a process's memory, of which a sanitizer has terabytes.
if get_option('b_sanitize') == 'none'
  test('sealed-crossing', sealed, args: [meson.project_build_root(), 'crossing', '256'],
    depends: [actor, sluiced], suite: ['system', 'sealed', 'full'], is_parallel: false,
    timeout: 300)
  test('ipv6-sealed-crossing', sealed, args: [meson.project_build_root(), 'crossing', '32'],
    env: ipv6, depends: [actor, sluiced], suite: ['system', 'ipv6', 'slow', 'pairs'],
    is_parallel: false, timeout: 300)
endif

test('loss-256M-xdp-udp', network, args: [sluice_command, 'loss', 'xdp:', 'udp', '256'],
  suite: ['system', 'slow', 'pairs'], is_parallel: false, timeout: 300)

if have_xdp and have_packet
  recipes = find_program('recipes.sh')
  test('recipes', recipes, args: sluice_command, suite: 'slow', timeout: 300)
  test('ipv6-recipes', recipes, args: sluice_command, env: ipv6, suite: ['ipv6', 'slow', 'pairs'],
    timeout: 300)
endif
