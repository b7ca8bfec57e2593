driver_test_deps = [check_main, drivers_dep, dpdk_headers]
driver_bed = static_library('driver_bed', 'bed.c', 'network.c', dependencies: check,
  include_directories: root_include)

foreach name : ['eal', 'frame', 'memif', 'neighbours', 'nic', 'setup', 'udp']
  test(name, executable('test_' + name, name + '.c', link_with: driver_bed,
      dependencies: driver_test_deps),
    suite: 'drivers', timeout: 120)
endforeach

# Every kind of device has a bed in conformance.c, and joins this list or the guest's.
conformance = executable('test_conformance', 'conformance.c', link_with: driver_bed,
  dependencies: driver_test_deps)
foreach kind : ['ring', 'memif', 'udp', 'dpdk']
  test('conformance-' + kind, conformance, env: {'SLUICE_TEST_BED': kind},
    suite: 'drivers', timeout: 120)
endforeach

kernel = executable('test_kernel', 'kernel.c', link_with: driver_bed,
  dependencies: driver_test_deps)
foreach kind, built : {'xdp': have_xdp, 'packet': have_packet}
  if built
    test('conformance-' + kind, conformance, env: {'SLUICE_TEST_BED': kind},
      suite: 'drivers', timeout: 120)
    test('kernel-' + kind, kernel, env: {'SLUICE_TEST_BED': kind}, suite: 'drivers', timeout: 120)
  endif
endforeach
