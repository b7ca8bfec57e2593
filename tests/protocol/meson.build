topics = ['arguments', 'backlog', 'buffers', 'closing', 'congestion', 'credits', 'delivery',
  'device', 'frames', 'handshake', 'hoarding', 'liveness', 'memory', 'pacing', 'parting', 'path',
  'prices', 'probing', 'recovery', 'remote', 'scale', 'sharing', 'stalls', 'strangers', 'tagged',
  'timing', 'unmatched', 'violations']

protocol_sources = files('main.c', 'all_to_all.c', 'liar.c', 'ops.c', 'scenario.c', 'vast.c')
foreach topic : topics
  protocol_sources += files(topic + '.c')
endforeach

protocol_test = executable('protocol_test', protocol_sources, dependencies: [check_main, sim_dep])
foreach topic : topics
  test(topic, protocol_test, env: {'CK_RUN_CASE': topic}, timeout: 120,
    suite: topic in ['congestion', 'sharing'] ? ['protocol', 'full'] : 'protocol')
endforeach
# These start first, so that the short tests run beside them.
foreach topic : ['all_to_all', 'vast']
  test(topic, protocol_test, env: {'CK_RUN_CASE': topic}, suite: 'slow', timeout: 1200,
    priority: 1)
endforeach
