daemon_tests = {}
foreach name : ['clients', 'command', 'control']
  daemon_tests += {name: executable('test_' + name, name + '.c',
    link_with: [program_lib, driver_bed], dependencies: [check_main, sluice_internal_dep])}
  test('daemon-' + name, daemon_tests[name], depends: sluiced, suite: 'daemon', timeout: 180)
endforeach

test('daemon-kills', daemon_tests['clients'], depends: sluiced,
  env: {'CK_RUN_CASE': 'kills', 'SLUICE_TEST_LONG': '1', 'CK_TIMEOUT_MULTIPLIER': '4'},
  suite: ['daemon', 'slow'], timeout: 300)

hosts = find_program('hosts.sh')
test('daemon-conformance', hosts, args: [sluiced, 'conformance', conformance],
  suite: 'daemon', timeout: 120)
test('daemon-restarts-udp', hosts, args: [sluiced, 'restarts', sluice_command, 'udp', 'udp', '20'],
  suite: 'daemon', is_parallel: false, timeout: 180)
if have_xdp
  test('daemon-restarts-xdp', hosts,
    args: [sluiced, 'restarts', sluice_command, 'xdp:eth0', 'udp', '6'],
    suite: ['daemon', 'slow'], is_parallel: false, timeout: 180)
endif
