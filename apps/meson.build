jansson = dependency('jansson')
libbsd = dependency('libbsd')
libm = cc.find_library('m')

# The arithmetic of measuring, which the tests link too.
perf_math = files('perf/histogram.c', 'perf/pairs.c')
cli_basics = files('cli/cli.c')

sluice_command = executable('sluice',
  'main.c',
  cli_basics,
  'cli/host.c',
  'cli/link.c',
  'capture/capture.c',
  'capture/dump.c',
  'capture/lease.c',
  'cat/cat.c',
  'cat/listen.c',
  'cat/pump.c',
  'cat/send.c',
  'doctor/device_checks.c',
  'doctor/doctor.c',
  'doctor/host_checks.c',
  'ping/ping.c',
  'perf/alias.c',
  'perf/alltoall.c',
  'perf/calls.c',
  'perf/cpus.c',
  'perf/credits.c',
  'perf/extras.c',
  'perf/flows.c',
  'perf/incast.c',
  'perf/jobs.c',
  'perf/listener.c',
  'perf/local_server.c',
  'perf/mixed.c',
  'perf/operation.c',
  'perf/options.c',
  'perf/overlap.c',
  'perf/paced.c',
  'perf/peers.c',
  'perf/perf.c',
  'perf/raw.c',
  'perf/raw_traffic.c',
  'perf/remote.c',
  'perf/report.c',
  'perf/report_json.c',
  'perf/run.c',
  'perf/server_flows.c',
  'perf/session.c',
  'perf/slots.c',
  'perf/stream.c',
  'perf/tagged.c',
  'perf/test.c',
  'perf/ticks.c',
  'perf/workers.c',
  perf_math,
  'stat/block.c',
  'stat/describe.c',
  'stat/draw.c',
  'stat/sample.c',
  'stat/screen.c',
  'stat/stat.c',
  'stat/verdict.c',
  dependencies: [sluice_internal_dep, dpdk_headers, jansson, libbsd, libm, numa, threads,
    dependency('libpcap'), dependency('ncurses')],
  install: true)

install_data('wireshark/sluice.lua', install_dir: get_option('libdir') / 'wireshark' / 'plugins')

subdir('sluiced')
subdir('provider')

if get_option('examples')
  subdir('examples')
endif
