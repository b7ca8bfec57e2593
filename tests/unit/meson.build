unit_needs = [check_main, get_variable('sluice_internal_dep', disabler())]
test('clock', executable('clock_test', 'clock_test.c', dependencies: unit_needs), suite: 'unit')
foreach module : ['acks', 'congestion', 'credit', 'credit_pool', 'endpoint_window', 'handshake',
  'iov', 'launch', 'loss_rate', 'path', 'ranges', 'regions', 'rtt', 'scheduler', 'slab', 'stream',
  'table', 'unexp_budget', 'wheel', 'wire']
  test(module, executable(module + '_test', module + '_test.c', dependencies: unit_needs),
    suite: 'unit')
endforeach
test('cipher', executable('cipher_test', 'cipher_test.c', dependencies: [unit_needs, all_aes]),
  suite: 'unit')
foreach topic : ['group', 'in_place', 'key_file', 'killed', 'progress', 'sleep', 'workers']
  test(topic, executable(topic + '_test', topic + '_test.c', 'loopback.c', dependencies: unit_needs),
    suite: 'unit', timeout: 300)
endforeach
