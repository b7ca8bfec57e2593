# The release is built plainly, and so cannot load a library that was built with a sanitizer.
if get_option('b_sanitize') != 'none' or get_option('b_coverage')
  subdir_done()
endif

release_peer = executable('peer', 'peer.c', dependencies: sluice_dep)

# They start first, since the first of them builds the release.
foreach scenario : ['cat udp', 'cat shm', 'operations udp', 'operations shm', 'daemon', 'upgrade',
  'library', 'config']
  test('release-' + '-'.join(scenario.split()), find_program('release.sh'),
    args: [meson.project_build_root(), scenario.split()],
    depends: [release_peer, libsluice, sluice_command, sluiced], suite: 'release', priority: 2,
    timeout: 600)
endforeach
