wrapped = ['malloc', 'calloc', 'aligned_alloc', 'mmap64', 'mbind', 'getifaddrs', 'getrandom',
  'pthread_create', 'pthread_attr_setaffinity_np', 'pthread_attr_setsigmask_np',
  'sched_setaffinity', 'setrlimit64', 'epoll_create1', 'epoll_ctl', 'eventfd', 'memfd_create',
  'pipe2', 'signalfd', 'timerfd_create', 'open64', 'openat64', 'fcntl64', 'ioctl', 'fopen64',
  'opendir', 'chmod', 'flock', 'ftruncate64', 'lchown', 'mkdir', 'mkdtemp',
  'socket', 'socketpair', 'bind', 'connect', 'listen', 'getsockname', 'getsockopt', 'setsockopt',
  'sendmsg', 'recvmsg', 'mnl_socket_fdopen', 'mnl_socket_bind', 'mnl_socket_sendto',
  'mnl_socket_recvfrom', 'rte_zmalloc_socket', 'rte_ring_create',
  'rte_mempool_cache_create', 'rte_mempool_create_empty', 'rte_mempool_populate_default',
  'eal_imports_replace', 'rte_dev_probe', 'rte_vdev_init',
  'rte_eth_from_rings', 'rte_eth_dev_configure', 'rte_eth_rx_queue_setup', 'rte_eth_tx_queue_setup',
  'rte_eth_dev_start']
if have_xdp
  wrapped += ['bpf_map_create', 'bpf_map_update_elem', 'bpf_link_create', 'bpf_prog_load']
endif
wrap_args = []
foreach call : wrapped
  wrap_args += '-Wl,--wrap=' + call
endforeach

setup_needs = [check_main, sluice_internal_dep, builtin_modules]
faults = declare_dependency(link_args: wrap_args, compile_args: netdev_args,
  link_whole: static_library('faults', 'faults.c', c_args: netdev_args,
    include_directories: root_include, dependencies: [netdev_deps, dpdk_headers],
    override_options: 'b_lto=false'))

# With no cache of freed blocks and one arena, the heap's figures are exact.
exact_heap = {'GLIBC_TUNABLES': 'glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1'}
setup_endpoints = executable('test_endpoints', 'endpoints.c', 'holdings.c',
  link_with: [program_lib, driver_bed], dependencies: [setup_needs, faults])
test('setup-faults', setup_endpoints, env: exact_heap + {'CK_RUN_CASE': 'faults'},
  depends: sluiced, suite: 'setup', timeout: 180)
test('setup-again', setup_endpoints, env: exact_heap + {'CK_RUN_CASE': 'again'},
  depends: sluiced, suite: ['setup', 'slow'], timeout: 180)
test('setup-first', setup_endpoints, env: {'CK_RUN_CASE': 'first'},
  suite: ['setup', 'full'], timeout: 180)
test('setup-wired', setup_endpoints, env: exact_heap + {'SLUICE_TEST_WIRED': '1'},
  suite: ['setup', 'slow'], timeout: 180)

test('setup-daemon', executable('test_daemon', 'daemon.c',
    objects: sluiced.extract_objects('clients.c', 'port_lock.c', 'closer.c', 'listener.c', 'log.c',
      'serve.c', 'settings.c'),
    link_with: program_lib, link_args: '-Wl,--wrap=sd_notify',
    dependencies: [setup_needs, faults, libbsd, dependency('libsystemd')]),
  suite: 'setup', timeout: 180)
