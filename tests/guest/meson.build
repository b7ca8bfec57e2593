guest = find_program('run.sh')

# This one boots once, and carries a stream over each kind of device. Emulation is slow, so these
# tests start first and the others run beside them.
test('guest-cat', guest,
  args: [meson.project_build_root(), files('cat.sh'), sluice_command.full_path(),
    have_xdp and have_packet ? 'stacked' : [], 'pci', ibverbs.found() ? 'verbs' : []],
  depends: sluice_command, suite: ['guest', 'slow'], priority: 1, timeout: 600)

guest_tests = {
  'pci': ['env', 'SLUICE_TEST_BED=pci', 'CK_TIMEOUT_MULTIPLIER=2', conformance.full_path()],
  'paravirtual': ['env', 'SLUICE_TEST_BED=paravirtual', 'CK_TIMEOUT_MULTIPLIER=2',
    conformance.full_path()],
  'steering': [steering.full_path()],
}
if ibverbs.found()
  guest_tests += {'verbs': ['env', 'SLUICE_TEST_BED=verbs', conformance.full_path()]}
  test('guest-verbs-faults', guest, args: [meson.project_build_root(), verbs_test],
    suite: ['guest', 'slow'], priority: 1, timeout: 600)
endif

foreach name, command : guest_tests
  test('guest-' + name, guest, args: [meson.project_build_root(), command],
    depends: [conformance, steering], suite: ['guest', 'slow'], priority: 1, timeout: 600)
endforeach

if have_xdp and have_packet
  test('guest-stacked', guest,
    args: [meson.project_build_root(), files('stacked.sh'), sluice_command.full_path(), 'all'],
    depends: sluice_command, suite: ['guest', 'slow'], priority: 1, timeout: 600)
endif
