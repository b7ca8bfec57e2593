daemon_tests = {}
foreach name : ['clients', 'command', 'control']
  daemon_tests += {name: executable('test_' + name, name + '.c',
    link_with: [program_lib, driver_bed], dependencies: [check_main, sluice_internal_dep])}
  test('daemon-' + name, daemon_tests[name], depends: sluiced, suite: 'daemon', timeout: 180)
endforeach

test('daemon-kills', daemon_tests['clients'], depends: sluiced,
  env: {'CK_RUN_CASE': 'kills', 'SLUICE_TEST_LONG': '1', 'CK_TIMEOUT_MULTIPLIER': '4'},
  suite: ['daemon', 'full'], timeout: 300)

hosts = find_program('hosts.sh')
test('daemon-conformance', hosts, args: [sluiced, 'conformance', conformance],
  suite: 'daemon', timeout: 120)

# The devices of the two daemons, how many restarts, and the suites.
streams = [['udp', 'udp', '3', ['daemon']], ['udp', 'udp', '20', ['daemon', 'full']]]
if have_xdp
  streams += [['xdp:eth0', 'udp', '3', ['daemon', 'full']]]
endif
foreach stream : streams
  test('daemon-restarts-@0@-@1@'.format(stream[0].split(':')[0], stream[2]), hosts,
    args: [sluiced, 'restarts', sluice_command, stream[0], stream[1], stream[2]],
    suite: stream[3], is_parallel: false, timeout: 180)
endforeach
