mpi = dependency('ompi-c', required: get_option('tests'), include_type: 'system')
if not mpi.found()
  subdir_done()
endif

job = executable('job', 'job.c', 'payload.c', 'point.c', 'matching.c', 'collectives.c', 'threads.c',
  'faults.c', include_directories: root_include, dependencies: [mpi, threads])
