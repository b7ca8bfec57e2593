driver_test_deps = [check_main, drivers_dep, dpdk_headers]
driver_bed = static_library('driver_bed', 'bed.c', dependencies: check,
  include_directories: root_include)

foreach name : ['eal', 'frame', 'memif', 'setup']
  test(name, executable('test_' + name, name + '.c', link_with: driver_bed,
      dependencies: driver_test_deps),
    suite: 'drivers', timeout: 120)
endforeach

# Every kind of device joins this list.
conformance = executable('test_conformance', 'conformance.c', link_with: driver_bed,
  dependencies: driver_test_deps)
foreach kind, device : {'ring': 'ring:link', 'memif': 'memif:link'}
  test('conformance-' + kind, conformance, env: {'SLUICE_TEST_DEVICE': device},
    suite: 'drivers', timeout: 120)
endforeach
