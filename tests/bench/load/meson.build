executable('load', 'load.c', 'meter.c', 'over_sluice.c', 'over_tcp.c', cli_basics,
  include_directories: root_include, dependencies: [sluice_dep, jansson, libbsd, libm])
