soak_node = executable('node', 'link.c', 'node.c', 'sabotage.c',
  include_directories: root_include, dependencies: sluice_dep)

if have_xdp
  test('soak', find_program('soak.sh'), args: [soak_node, sluiced, '10', '1'],
    suite: ['soak', 'full'], timeout: 120)
  test('soak-sealed', find_program('soak.sh'), args: [soak_node, sluiced, '10', '1'],
    env: {'SLUICE_TEST_SEALED': '1'}, suite: ['soak', 'sealed', 'full'], timeout: 120)
  # These stop a run at once. The other faults of checks.sh take a whole run each.
  test('soak-checks', find_program('checks.sh'), args: [soak_node, sluiced, 'loss', 'double', 'damage'],
    suite: ['soak', 'full'], timeout: 120)
endif
