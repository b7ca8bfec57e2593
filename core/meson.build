core_dependencies = [proto_dep, drivers_dep, dependency('libisal'), numa, threads]

core_lib = static_library('sluice_core',
  files('clock.c', 'close.c', 'connect.c', 'credits.c', 'endpoint.c', 'events.c', 'gate.c',
    'lcore.c', 'listen.c', 'loop.c', 'mapping.c', 'match.c', 'options.c', 'peers.c', 'postings.c',
    'progress.c', 'receive.c', 'remote.c', 'reserve.c', 'send.c', 'share.c', 'sleep.c', 'stats.c',
    'switch.c', 'switch_turn.c', 'tap.c', 'transmit.c', 'unmatched.c'),
  dependencies: core_dependencies,
  pic: true)

# For Sluice's own tools and tests, which also reach what sluice.h does not show.
sluice_internal_dep = declare_dependency(link_with: core_lib, dependencies: core_dependencies)

version_script = files('sluice.map')
libsluice = shared_library('sluice',
  link_whole: core_lib,
  dependencies: core_dependencies,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'sluice.map',
  link_depends: version_script,
  version: meson.project_version(),
  install: true)
install_headers('sluice.h')

sluice_dep = declare_dependency(link_with: libsluice, include_directories: '.')
