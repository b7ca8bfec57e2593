if get_option('b_sanitize') != 'none' or get_option('b_coverage')
  subdir_done()
endif

# Each builds the tree anew, on every core.
foreach origin : ['package', 'clone']
  test('install-' + origin, find_program('install.sh'), args: origin,
    suite: ['package', 'slow', 'installs'], is_parallel: false, timeout: 600)
endforeach

# The baseline is of one architecture, as gcc describes it.
if cc.get_id() == 'gcc' and host_machine.cpu_family() == 'x86_64' and get_option('debug')
  # The library's objects and exports, but without LTO, which scatters the debug information.
  described = shared_library('sluice', 'enums.c',
    link_whole: core_lib,
    dependencies: [core_dependencies, without_lto],
    link_args: [version_script_arg,
      '-Wl,--version-script=' + meson.current_source_dir() / 'enums.map'],
    link_depends: [version_script, 'enums.map'],
    version: meson.project_version())
  abi = find_program('abi.sh')
  abi_args = [described, files('../../core/sluice.h'), meson.current_source_dir()]
  test('abi', abi, args: ['check', abi_args], suite: 'package', timeout: 120)
  test('abi-changes', find_program('abi_changes.sh'), suite: 'package', timeout: 120)
  run_target('renew-abi', command: [abi, 'renew', abi_args])
endif
