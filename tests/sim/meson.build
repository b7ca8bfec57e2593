sim_needs = [get_variable('sluice_internal_dep', disabler()), check]
sim_dep = declare_dependency(dependencies: sim_needs, include_directories: root_include,
  link_with: static_library('sim',
    files('agenda.c', 'frame.c', 'host.c', 'network.c', 'port.c', 'traffic.c', 'world.c'),
    dependencies: sim_needs, include_directories: root_include))
