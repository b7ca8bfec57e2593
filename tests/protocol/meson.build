topics = ['arguments', 'backlog', 'buffers', 'closing', 'congestion', 'credits', 'delivery',
  'device', 'frames', 'handshake', 'hoarding', 'liveness', 'memory', 'moving', 'pacing', 'parting',
  'path', 'prices', 'probing', 'recovery', 'refusals', 'remote', 'routes', 'scale', 'shares',
  'sharing', 'stalls', 'strangers', 'tagged', 'timing', 'unmatched', 'violations']
topics += ['atomics', 'borrowing', 'calls', 'copies', 'feeds', 'lanes', 'lazy', 'patience',
  'reconnecting', 'segments']
# These give their hosts keys.
keyed_topics = ['floods', 'forgery', 'identity', 'key_log', 'resets', 'rotation', 'secrecy']
topics += keyed_topics

protocol_sources = files('main.c', 'all_to_all.c', 'journal.c', 'keyed.c', 'liar.c', 'ops.c',
  'scenario.c', 'vast.c')
foreach topic : topics
  protocol_sources += files(topic + '.c')
endforeach

protocol_test = executable('protocol_test', protocol_sources, link_args: '-Wl,--wrap=socket',
  dependencies: [check_main, sim_dep])
further_suites = {'closing': 'heavy', 'congestion': 'full', 'sharing': 'full'}
foreach topic : topics
  test(topic, protocol_test, env: {'CK_RUN_CASE': topic}, timeout: 120,
    suite: ['protocol', further_suites.get(topic, [])])
endforeach
# The rest run again with a key in every world, but for those that are about connects without one,
# or that take long and would show nothing new. In `shares`, one key would give the hog and its
# victim one identity.
foreach topic : topics
  if topic not in keyed_topics + ['congestion', 'scale', 'shares', 'sharing', 'strangers']
    test(topic + '-sealed', protocol_test, env: {'CK_RUN_CASE': topic, 'SLUICE_SIM_SEALED': '1'},
      timeout: 120, suite: ['protocol', 'full'])
  endif
endforeach
# These start first, so that the short tests run beside them.
foreach topic : ['all_to_all', 'vast']
  test(topic, protocol_test, env: {'CK_RUN_CASE': topic}, suite: 'slow', timeout: 1200,
    priority: 1)
endforeach
