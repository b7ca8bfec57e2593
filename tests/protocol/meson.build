topics = ['arguments', 'backlog', 'buffers', 'closing', 'congestion', 'credits', 'delivery',
  'device', 'frames', 'handshake', 'liveness', 'memory', 'path', 'recovery', 'scale', 'timing']

protocol_sources = files('main.c', 'all_to_all.c', 'scenario.c')
foreach topic : topics
  protocol_sources += files(topic + '.c')
endforeach

protocol_test = executable('protocol_test', protocol_sources, dependencies: [check_main, sim_dep])
foreach topic : topics
  test(topic, protocol_test, env: {'CK_RUN_CASE': topic}, timeout: 120,
    suite: topic == 'congestion' ? ['protocol', 'slow'] : 'protocol')
endforeach
test('all_to_all', protocol_test, env: {'CK_RUN_CASE': 'all_to_all'}, suite: 'slow', timeout: 600)
