# Baselines for ./dev bench. Nothing here is a test.
executable('tcp', 'tcp.c', cli_basics, perf_math, include_directories: root_include,
  dependencies: [jansson, libm])
executable('trip', 'trip.c', include_directories: root_include, dependencies: threads)
executable('switch', 'switch.c', dependencies: sluice_internal_dep)
