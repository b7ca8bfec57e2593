check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

# Each test program defines test_suite(), and gets its main() from here.
check_main = declare_dependency(sources: files('support/main.c'), dependencies: check,
  include_directories: root_include)

subdir('unit')
subdir('drivers')
subdir('switch')
subdir('sim')
subdir('protocol')
subdir('apps')
subdir('daemon')
subdir('system')
subdir('provider')
subdir('mpi')
subdir('guest')
subdir('bench')
