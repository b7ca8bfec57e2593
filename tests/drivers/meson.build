driver_test_deps = [check_main, drivers_dep, builtin_modules]
driver_bed = static_library('driver_bed', 'bed.c', 'network.c', dependencies: check,
  include_directories: root_include)

foreach name : ['addr', 'bus', 'channel', 'eal', 'frame', 'memif', 'neighbours', 'nexthop', 'nic',
    'ration', 'setup', 'shm', 'udp']
  test(name, executable('test_' + name, name + '.c', link_with: driver_bed,
      dependencies: driver_test_deps),
    suite: name == 'nic' ? ['drivers', 'heavy'] : 'drivers', timeout: 120)
endforeach

test('wall-clock', executable('test_wall_clock', 'wall_clock.c',
    link_args: '-Wl,--wrap=clock_gettime', dependencies: driver_test_deps),
  suite: 'drivers')

# ThreadSanitizer mixes with no other. It cannot follow a fence, but ours order only atomics.
if get_option('b_sanitize') == 'none'
  test('channel-tsan', executable('test_channel_tsan', 'channel.c', '../../drivers/shm/channel.c',
      '../../drivers/mapping.c',
      c_args: ['-fsanitize=thread', cc.get_supported_arguments('-Wno-tsan')],
      link_args: '-fsanitize=thread', override_options: 'b_lto=false',
      dependencies: [check_main, numa, threads]),
    env: {'TSAN_OPTIONS': 'halt_on_error=1'}, suite: 'drivers', timeout: 120)
endif

# Every kind of device has a bed in conformance.c, and joins this list or the guest's.
conformance = executable('test_conformance', 'conformance.c', link_with: driver_bed,
  dependencies: driver_test_deps)
foreach kind : ['ring', 'memif', 'udp', 'udp6', 'shm', 'dpdk']
  test('conformance-' + kind, conformance, env: {'SLUICE_TEST_BED': kind},
    suite: 'drivers', timeout: 120)
endforeach

# Its definitions of DPDK's calls are hidden, so that only Sluice's code gets them.
fake_nic = static_library('fake_nic', 'fake/ethdev.c', 'fake/hub.c', 'fake/profiles.c',
  include_directories: root_include, dependencies: [dpdk_headers, without_lto],
  gnu_symbol_visibility: 'hidden')
test('cards', executable('test_cards', 'cards.c', link_with: driver_bed, link_whole: fake_nic,
    dependencies: [driver_test_deps, sluice_internal_dep]),
  suite: ['drivers', 'heavy'], timeout: 120)
conformance_fake = executable('test_conformance_fake',
  objects: conformance.extract_objects('conformance.c'), link_with: driver_bed,
  link_whole: fake_nic, dependencies: driver_test_deps)
foreach like : ['mlx5', 'ice', 'iavf', 'ena', 'gve', 'netvsc', 'virtio', 'vmxnet3']
  test('conformance-like-' + like, conformance_fake,
    env: {'SLUICE_TEST_BED': 'fake', 'SLUICE_TEST_LIKE': like},
    suite: like in ['mlx5', 'gve'] ? ['drivers', 'heavy'] : ['drivers', 'full'], timeout: 120)
endforeach
foreach like : ['mlx5', 'iavf']
  test('conformance-like-' + like + '-ipv6', conformance_fake,
    env: {'SLUICE_TEST_BED': 'fake6', 'SLUICE_TEST_LIKE': like},
    suite: like == 'iavf' ? 'drivers' : ['drivers', 'slow'], timeout: 120)
endforeach
test('conformance-dpdk6', conformance, env: {'SLUICE_TEST_BED': 'dpdk6'},
  suite: ['drivers', 'slow'], timeout: 120)

absent = executable('test_absent', 'absent.c', link_with: driver_bed,
  link_args: '-Wl,--wrap=setsockopt', dependencies: driver_test_deps)
test('absent-udp', absent, env: {'SLUICE_TEST_BED': 'udp'}, suite: 'drivers', timeout: 120)

if ibverbs.found()
  verbs_test = executable('test_verbs', 'verbs.c', link_with: driver_bed,
    dependencies: driver_test_deps)
endif

steering = executable('test_steering', 'steering.c', link_with: driver_bed,
  dependencies: driver_test_deps)

kernel = executable('test_kernel', 'kernel.c', link_with: driver_bed,
  dependencies: driver_test_deps)
queries = executable('test_queries', 'queries.c', link_with: driver_bed,
  link_args: '-Wl,--wrap=mnl_socket_sendto', dependencies: driver_test_deps)
netdev_tests = {}
foreach name : ['confined', 'families', 'interfaces', 'routing']
  netdev_tests += {name: executable('test_' + name, name + '.c', 'netdev.c',
    c_args: netdev_args, link_with: driver_bed, dependencies: driver_test_deps)}
endforeach
test('families-udp', netdev_tests['families'], env: {'SLUICE_TEST_BED': 'udp'}, suite: 'drivers',
  timeout: 120)
foreach kind, built : {'xdp': have_xdp, 'packet': have_packet}
  if built
    test('conformance-' + kind, conformance, env: {'SLUICE_TEST_BED': kind},
      suite: 'drivers', timeout: 120)
    test('conformance-' + kind + '6', conformance, env: {'SLUICE_TEST_BED': kind + '6'},
      suite: ['drivers', 'full'], timeout: 120)
    test('absent-' + kind, absent, env: {'SLUICE_TEST_BED': kind}, suite: 'drivers', timeout: 120)
    test('kernel-' + kind, kernel, env: {'SLUICE_TEST_BED': kind}, suite: 'drivers', timeout: 120)
    test('queries-' + kind, queries, env: {'SLUICE_TEST_BED': kind}, suite: 'drivers', timeout: 120)
    foreach name, program : netdev_tests
      test(name + '-' + kind, program, env: {'SLUICE_TEST_BED': kind}, suite: 'drivers',
        timeout: 120)
    endforeach
  endif
endforeach
