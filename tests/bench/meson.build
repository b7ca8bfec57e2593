# Baselines for ./dev bench.
executable('tcp', 'tcp.c', 'tls.c', cli_basics, perf_math, include_directories: root_include,
  dependencies: [jansson, libbsd, libm, dependency('openssl')])
executable('trip', 'trip.c', include_directories: root_include, dependencies: threads)
executable('cable', 'cable.c', cli_basics, include_directories: root_include,
  dependencies: [jansson, libbsd, libm])
zeromq = dependency('libzmq', required: false)
if zeromq.found()
  executable('zeromq', 'zeromq.c', cli_basics, perf_math, include_directories: root_include,
    dependencies: [jansson, libbsd, libm, zeromq])
endif
if mpi.found()
  executable('halo', 'halo.c', dependencies: mpi)
endif
subdir('load')
# Every build compiles this one, but its link optimises the whole engine, and waits to be asked for.
executable('switch', dependencies: sluice_internal_dep, build_by_default: false,
  link_whole: static_library('switch', 'switch.c', dependencies: sluice_internal_dep))

if cc.has_header('valgrind/callgrind.h')
  # These link what users link. The internal headers only let them set the endpoints' clocks.
  traced = [sluice_dep, sluice_internal_dep.partial_dependency(compile_args: true, includes: true)]
  instructions = executable('instructions', 'instructions.c', dependencies: traced)
  if get_option('debug') and get_option('b_sanitize') == 'none' and cc.get_id() == 'gcc'
    test('route', find_program('route.sh'), suite: 'bench', timeout: 120,
      args: [executable('route', 'route.c', dependencies: traced), '20'])
  endif

  # The budgets hold for one compiler's code, in the default build.
  if (cc.get_id() == 'gcc' and cc.version().startswith('12.')
      and host_machine.cpu_family() == 'x86_64' and get_option('optimization') == '2'
      and get_option('b_lto') and get_option('b_sanitize') == 'none'
      and not get_option('b_coverage'))
    test('instructions', find_program('instructions.sh'),
      args: [instructions, files('instructions.budget')], suite: 'bench', timeout: 120)
  endif
endif
