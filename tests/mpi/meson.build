mpi = dependency('ompi-c', required: get_option('tests'), include_type: 'system')
if not mpi.found() or not libfabric.found()
  subdir_done()
endif

job = executable('job', 'job.c', 'payload.c', 'point.c', 'matching.c', 'collectives.c', 'threads.c',
  'faults.c', include_directories: root_include, dependencies: [mpi, threads])
basics = [job, 'point', 'matching', 'collectives']

# What each job runs. The threads have their own, since they put all of it under Open MPI's locks.
programs = {
  'basics': basics,
  'threads': [job, 'threads'],
  'faults': [job, 'absent', 'reverse'],
}
# A program built without the sanitizers cannot load a provider built with them.
if get_option('b_sanitize') == 'none'
  programs += {'netpipe': ['netpipe'], 'hpcc': ['hpcc']}
endif

# The device, and how many ranks share the host or that two are routed.
places = [['default', '2'], ['shm', '2'], ['default', '8'], ['shm', '8']]
if have_xdp
  places += [['xdp:', 'routed']]
endif

quick = ['basics-default-2', 'basics-xdp-routed', 'threads-shm-2', 'netpipe-shm-2']
left_out = ['netpipe-default-8', 'netpipe-shm-8', 'hpcc-default-8', 'hpcc-shm-8']

run = find_program('run.sh')
foreach program, arguments : programs
  foreach place : places
    name = '-'.join(program, place).replace(':', '')
    if name not in left_out
      test('mpi-' + name, run, args: [provider, place, arguments],
        suite: name in quick ? 'mpi' : ['mpi', 'slow'], is_parallel: false, timeout: 120)
    endif
  endforeach
endforeach
