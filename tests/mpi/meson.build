mpi = dependency('ompi-c', required: get_option('tests'), include_type: 'system')
if not mpi.found() or not libfabric.found()
  subdir_done()
endif

job = executable('job', 'job.c', 'payload.c', 'point.c', 'matching.c', 'collectives.c', 'threads.c',
  'faults.c', 'window.c', 'accumulate.c', include_directories: root_include, dependencies: [mpi, threads])

# The threads have a job of their own, since they put all of it under MPI's locks. So has the
# absent rank, whose short peer timeout would make heavy traffic unsafe on a busy machine.
basics = [job, 'point', 'matching', 'collectives']
programs = {
  'basics': basics,
  'all': basics + ['windows', 'accumulates', 'passive'],
  'parallel': [job, 'point', 'windows', 'parallel'],
  'dynamic': [job, 'point', 'dynamic'],
  'threads': [job, 'threads'],
  'reverse': [job, 'reverse'],
  'absent': [job, 'absent'],
  'stopped': [job, 'stopped'],
  'netpipe': ['netpipe'],
  'hpcc': ['hpcc'],
}

# Where each runs: a device, and how many ranks share the host or how they are placed on two.
places = {
  'basics': ['default 2', 'udp 2', 'default 8', 'udp 8', 'xdp: routed', 'default ipv6'],
  'all': ['default site'],
  'parallel': ['default site'],
  'dynamic': ['default site'],
  'threads': ['default 2', 'shm 8', 'xdp: routed', 'default site'],
  'reverse': ['shm 2', 'udp 8', 'xdp: routed', 'default site'],
  'absent': ['default 2', 'shm 8', 'xdp: routed', 'default site'],
  'stopped': ['default site'],
  'netpipe': ['shm 2', 'xdp: routed'],
  'hpcc': ['shm 2'],
}
# A full run has most programs in some place, and the matrix has the rest. It also runs the suite
# `mpis` under Open MPI 5 and MPICH.
suites = {
  'basics-default-2': [], 'basics-xdp-routed': [], 'reverse-shm-2': [], 'netpipe-shm-2': [],
  'all-default-site': [], 'threads-default-2': ['full'], 'absent-default-2': ['full'],
  'hpcc-shm-2': ['full'], 'basics-default-ipv6': ['full'],
}

# Debian's programs cannot load a provider built with the sanitizers, so that build runs no job.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

run = find_program('run.sh')
foreach program, list : places
  foreach place : list
    name = '-'.join(program, place.split()).replace(':', '')
    if have_xdp or not place.startswith('xdp:')
      test('mpi-' + name, run, args: [provider, place.split(), programs[program]],
        suite: ['mpi'] + suites.get(name, ['slow', 'pairs'])
          + (place.endswith('site') or name == 'basics-default-2' ? ['mpis'] : []),
        is_parallel: false, timeout: 120)
    endif
  endforeach
endforeach

foreach scenario, suite : {'sealed': ['full'], 'wrong': ['full'], 'missing': ['full'],
  'refused': ['full'], 'patient': ['slow']}
  test('mpi-keys-' + scenario, find_program('keys.sh'),
    args: [provider, sluice_command, job, scenario], suite: ['mpi', 'mpis'] + suite,
    is_parallel: false, timeout: 120)
endforeach

foreach scenario : ['interfaces', 'daemon', 'killed']
  test('mpi-hosts-' + scenario, find_program('hosts.sh'), args: [provider, sluiced, job, scenario],
    suite: ['mpi', 'mpis', 'slow', 'pairs'], is_parallel: false, timeout: 60)
endforeach
