libfabric = dependency('libfabric', version: '>= 1.17', required: get_option('provider'),
  include_type: 'system')
if not libfabric.found()
  subdir_done()
endif

version_parts = meson.project_version().split('.')

provider_code = declare_dependency(
  sources: files('address.c', 'atomic.c', 'av.c', 'bind.c', 'callers.c', 'calls.c', 'cntr.c', 'cq.c',
    'device.c', 'domain.c', 'engine.c', 'ep.c', 'eq.c', 'events.c', 'fabric.c', 'host.c', 'idle.c',
    'info.c', 'links.c', 'mr.c', 'multi.c', 'parked.c', 'provider.c', 'receive.c', 'refused.c',
    'report.c', 'rma.c', 'send.c', 'settings.c', 'stx.c', 'waiter.c',
    '../../drivers/net/advertise.c'),
  compile_args: ['-DSLUICE_VERSION_MAJOR=' + version_parts[0],
    '-DSLUICE_VERSION_MINOR=' + version_parts[1]],
  include_directories: root_include,
  dependencies: [libfabric, threads])

# libfabric says nothing if a provider fails to load, so every symbol is resolved here, which
# shared_module() would not do. It also unloads providers at exit, while threads may still run.
provider = shared_library('sluice-fi',
  dependencies: [provider_code, sluice_dep],
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,-z,nodelete',
  install: true,
  install_dir: get_option('libdir') / 'libfabric',
  install_rpath: '$ORIGIN/..')
