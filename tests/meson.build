check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif
check = declare_dependency(dependencies: [check, without_lto], include_directories: root_include)

# Each test program defines test_suite(), and gets its main() from here.
check_main = declare_dependency(dependencies: check,
  link_with: static_library('check_main', 'support/main.c', dependencies: check))

subdir('unit')
subdir('drivers')
subdir('switch')
subdir('sim')
subdir('protocol')
subdir('compat')
subdir('apps')
subdir('daemon')
subdir('system')
subdir('setup')
subdir('soak')
subdir('provider')
subdir('mpi')
subdir('guest')
subdir('fuzz')
subdir('bench')
subdir('package')
