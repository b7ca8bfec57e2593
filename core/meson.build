core_dependencies = [proto_dep, drivers_dep, numa, sodium, threads]

core_lib = static_library('sluice_core',
  files('admission.c', 'connect.c', 'credits.c', 'dial.c', 'endpoint.c', 'events.c', 'fork.c',
    'key_file.c', 'key_log.c', 'keyed.c', 'lcore.c', 'link.c', 'links.c', 'listen.c', 'lookup.c',
    'loop.c', 'memory.c', 'names.c', 'options.c', 'patience.c', 'peers.c', 'priority.c',
    'progress.c', 'recv.c', 'refusals.c', 'released.c', 'remote.c', 'resets.c', 'routing.c',
    'sealing.c', 'send.c', 'slots.c', 'stats.c', 'wait.c'),
  files('service/calls.c', 'service/copy.c', 'service/feed.c', 'service/history.c',
    'service/redial.c', 'service/service.c', 'service/subscriber.c', 'service/subscriptions.c',
    'service/workers.c'),
  files('aes_load.c', 'key_log_reader.c'),
  dependencies: core_dependencies,
  pic: true)

# For Sluice's own tools and tests, which also reach what sluice.h does not show.
sluice_internal_dep = declare_dependency(link_with: core_lib, dependencies: core_dependencies)

version_script = files('sluice.map')
version_script_arg = '-Wl,--version-script=' + meson.current_source_dir() / 'sluice.map'
libsluice = shared_library('sluice',
  link_whole: core_lib,
  dependencies: core_dependencies,
  link_args: version_script_arg,
  link_depends: version_script,
  version: meson.project_version(),
  install: true,
  install_rpath: '$ORIGIN')
install_headers('sluice.h')

sluice_dep = declare_dependency(link_with: libsluice, include_directories: '.')

# The static library is one object of machine code. Its internal names can then be local, and so
# cannot clash with a program's own.
join_args = get_option('b_lto') ? ['-flto=auto'] : []
if get_option('b_lto') and cc.get_id() == 'gcc'
  join_args += '-flinker-output=nolto-rel'
endif
joined = custom_target(output: 'joined.o', input: [core_lib, proto_lib, drivers_lib],
  command: [cc.cmd_array(), '-r', '-nostdlib', join_args, '-o', '@OUTPUT@', '-Wl,--whole-archive',
    '@INPUT@', '-Wl,--no-whole-archive'])
static_library('sluice',
  custom_target(output: 'sluice.o', input: joined,
    command: [find_program('objcopy'), '--wildcard', '--keep-global-symbol=sluice_*', '@INPUT@',
      '@OUTPUT@']),
  install: true)

# What the static library stands on stays shared. Requires.private would ask for it to be static.
needed = ['isal', 'mnl', 'numa', 'sodium']
static_args = ['-L${libdir}', '-l:libsluice.a', '-Wl,--as-needed']
foreach name : needed
  static_args += '-l:lib@0@.so'.format(name)
endforeach

# A linker takes the shared library for -lsluice. Coming from a file of its own, that flag follows
# the archive under --static, and has nothing left to supply.
pkgconfig = import('pkgconfig')
pkgconfig.generate(name: 'sluice-shared', description: 'A part of sluice.pc; ask for that instead',
  libraries: ['-L${libdir}', '-lsluice'])
pkgconfig.generate(name: 'sluice', description: 'Reliable messaging on kernel bypass',
  requires: 'sluice-shared', libraries_private: static_args + ['-lm', '-pthread'])
