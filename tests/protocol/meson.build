topics = ['arguments', 'backlog', 'buffers', 'closing', 'credits', 'delivery', 'device', 'frames',
  'handshake', 'liveness', 'memory', 'recovery', 'scale', 'timing']

protocol_sources = files('main.c', 'scenario.c')
foreach topic : topics
  protocol_sources += files(topic + '.c')
endforeach

protocol_test = executable('protocol_test', protocol_sources, dependencies: [check_main, sim_dep])
foreach topic : topics
  test(topic, protocol_test, env: {'CK_RUN_CASE': topic}, suite: 'protocol', timeout: 120)
endforeach
