# libdpdk.pc names every DPDK library, and none of its drivers. The EAL loads drivers by itself; we
# link only what we call.
dpdk_headers = dpdk.partial_dependency(compile_args: true, includes: true)
dpdk_library_names = ['rte_bus_vdev', 'rte_eal', 'rte_ethdev', 'rte_kvargs', 'rte_mbuf',
  'rte_mempool', 'rte_net_ring', 'rte_pci', 'rte_ring']
if dpdk.version().version_compare('>= 23.11')
  dpdk_library_names += 'rte_log'
endif
dpdk_libraries = []
foreach name : dpdk_library_names
  dpdk_libraries += cc.find_library(name, dirs: dpdk.get_variable('libdir'))
endforeach

subdir('netdev')

ibverbs = dependency('libibverbs', required: get_option('verbs'))
verbs = declare_dependency()
if ibverbs.found()
  verbs = declare_dependency(dependencies: ibverbs,
    sources: files('verbs/burst.c', 'verbs/directory.c', 'verbs/verbs.c'))
endif

drivers_lib = static_library('drivers',
  'clock.c',
  'device.c',
  'error.c',
  'loopback.c',
  'mapping.c',
  'ration.c',
  'seqpacket.c',
  'sleeper.c',
  'tap.c',
  'wall_clock.c',
  'dpdk/eal.c',
  'dpdk/ethq.c',
  'dpdk/ethq_burst.c',
  'dpdk/memif.c',
  'dpdk/memif_ethdev.c',
  'dpdk/memif_role.c',
  'dpdk/nic.c',
  'dpdk/nic_ethdev.c',
  'dpdk/nic_queue.c',
  'dpdk/pair.c',
  'dpdk/pci.c',
  'dpdk/pool.c',
  'dpdk/ring.c',
  'net/addr.c',
  'net/arp.c',
  'net/headers.c',
  'net/icmp.c',
  'net/nexthop.c',
  'net/portset.c',
  'net/resolver.c',
  'net/rtnl.c',
  'net/stack.c',
  'shm/burst.c',
  'shm/channel.c',
  'shm/shm.c',
  'shm/sockets.c',
  'switch/client.c',
  'switch/daemon.c',
  'switch/mux.c',
  'switch/switch.c',
  'switch/turn.c',
  'udp/backlog.c',
  'udp/path.c',
  'udp/receive.c',
  'udp/transmit.c',
  'udp/udp.c',
  netdev_sources,
  include_directories: root_include,
  dependencies: [verbs, netdev_deps, dpdk_headers, numa, threads],
  c_args: [netdev_args, '-DHAVE_VERBS=@0@'.format(ibverbs.found().to_int())],
  pic: true)

drivers_dep = declare_dependency(link_with: drivers_lib, include_directories: root_include,
  dependencies: [dpdk_libraries, netdev_deps, numa, threads])
