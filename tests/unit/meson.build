unit_needs = [check_main, get_variable('sluice_internal_dep', disabler())]
foreach module : ['acks', 'credit', 'handshake', 'launch', 'parcel', 'pool', 'ranges', 'rtt', 'slab',
  'timers', 'wire']
  test(module, executable(module + '_test', module + '_test.c', dependencies: unit_needs),
    suite: 'unit')
endforeach
