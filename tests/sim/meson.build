sim_needs = [sluice_internal_dep, check, all_aes, meson.get_compiler('c').find_library('m')]
sim_dep = declare_dependency(dependencies: sim_needs, include_directories: root_include,
  link_args: '-Wl,--wrap=session_work',
  link_with: static_library('sim',
    files('addresses.c', 'agenda.c', 'attacker.c', 'bbr.c', 'bottleneck.c', 'cpu.c', 'cubic.c',
      'frame.c', 'host.c', 'keys.c', 'member.c', 'network.c', 'port.c', 'spines.c', 'switch.c',
      'tcp.c', 'traffic.c', 'world.c'),
    dependencies: sim_needs, include_directories: root_include))

test('sim-random', executable('test_random', 'test_random.c',
    files('random/accesses.c', 'random/atomics.c', 'random/buffers.c', 'random/calls.c',
      'random/completions.c', 'random/credit.c', 'random/events.c', 'random/feeds.c',
      'random/matching.c', 'random/misuse.c', 'random/model.c', 'random/peers.c',
      'random/receiving.c', 'random/redial.c', 'random/regions.c', 'random/routes.c',
      'random/run.c', 'random/sealing.c', 'random/sending.c', 'random/settle.c',
      'random/sharing.c', 'random/throughput.c'),
    dependencies: [sim_dep, check_main]),
  suite: 'sim', timeout: 600)
foreach name : ['world', 'regressions']
  test('sim-' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [sim_dep, check_main]),
    suite: 'sim')
endforeach
