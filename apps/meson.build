jansson = dependency('jansson')
libm = cc.find_library('m')

# The arithmetic of measuring, which the tests link too.
perf_math = files('perf/histogram.c', 'perf/pairs.c')
cli_basics = files('cli/cli.c')

sluice_command = executable('sluice',
  'main.c',
  cli_basics,
  'cli/host.c',
  'cli/link.c',
  'cat/cat.c',
  'cat/listen.c',
  'cat/pump.c',
  'cat/send.c',
  'doctor/device_checks.c',
  'doctor/doctor.c',
  'doctor/host_checks.c',
  'ping/ping.c',
  'perf/calls.c',
  'perf/companion.c',
  'perf/listener.c',
  'perf/options.c',
  'perf/perf.c',
  'perf/raw.c',
  'perf/raw_traffic.c',
  'perf/report.c',
  'perf/report_json.c',
  'perf/run.c',
  'perf/session.c',
  'perf/stream.c',
  'perf/test.c',
  'perf/ticks.c',
  perf_math,
  dependencies: [sluice_internal_dep, dpdk_headers, jansson, libm, numa, threads],
  install: true)

if get_option('examples')
  subdir('examples')
endif
