guest = find_program('run.sh')
guest_tests = {
  'pci': ['env', 'SLUICE_TEST_BED=pci', 'CK_TIMEOUT_MULTIPLIER=2', conformance.full_path()],
  'steering': [steering.full_path()],
  'pci-cat': [files('pci.sh'), sluice_command.full_path()],
}
if ibverbs.found()
  guest_tests += {
    'verbs': ['env', 'SLUICE_TEST_BED=verbs', conformance.full_path()],
    'verbs-cat': [files('verbs.sh'), sluice_command.full_path()],
  }
endif

foreach name, command : guest_tests
  test('guest-' + name, guest, args: [meson.project_build_root(), command],
    depends: [conformance, steering, sluice_command], suite: 'slow', is_parallel: false, timeout: 300)
endforeach
