test('measures', executable('test_measures', 'test_measures.c', perf_math,
  dependencies: [check_main, libm]), suite: 'apps')

program_lib = static_library('program', 'program.c',
  c_args: '-DAPPS_DIR="@0@"'.format(meson.project_build_root() / 'apps'),
  include_directories: root_include, dependencies: check)

programs_under_test = {'usage': sluice_command, 'perf': sluice_command, 'cat': sluice_command,
  'ping': sluice_command, 'doctor': sluice_command}
if get_option('examples')
  programs_under_test += {'examples': examples}
endif

foreach name, programs : programs_under_test
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: program_lib,
    dependencies: [check_main, jansson]), depends: programs, suite: 'apps', timeout: 180)
endforeach

uring = dependency('liburing', required: get_option('tests'))
if uring.found()
  test('uring', executable('test_uring', 'test_uring.c',
    dependencies: [check_main, sluice_dep, uring]), suite: 'apps', timeout: 180)
endif
