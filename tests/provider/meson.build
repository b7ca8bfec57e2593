if not libfabric.found()
  subdir_done()
endif

provider_test = executable('test_provider',
  'atomics.c', 'counters.c', 'delivery.c', 'eager.c', 'moves.c', 'multi.c', 'node.c', 'peers.c',
  'rma.c', 'setup.c', 'shared.c', 'sources.c', 'suite.c', 'transfers.c', 'waiting.c',
  dependencies: [check_main, libfabric, threads])

provider_env = {'FI_PROVIDER_PATH': meson.project_build_root() / 'apps/provider',
  'FI_PROVIDER': 'sluice', 'SLUICE_DEV': 'udp'}
test('provider', provider_test, depends: provider, env: provider_env,
  suite: 'provider', timeout: 120)

# Ranks on one host meet in shared memory by default.
test('provider-shm', provider_test, depends: provider,
  env: provider_env + {'SLUICE_DEV': 'shm+udp', 'CK_INCLUDE_TAGS': 'shm'}, suite: 'provider',
  timeout: 120)

test('provider-defaults', executable('test_defaults', 'defaults.c', 'node.c',
    c_args: '-DSLUICED="@0@"'.format(sluiced.full_path()), dependencies: [check_main, libfabric]),
  depends: [provider, sluiced], env: provider_env, suite: 'provider', timeout: 120)

test('provider-version', executable('test_version', 'version.c', export_dynamic: true,
    dependencies: [check_main, libfabric, dependency('dl')]),
  depends: provider, env: {'PROVIDER': provider.full_path()}, suite: 'provider')

test('fi_pingpong', find_program('pingpong.sh'), args: provider, suite: 'provider', timeout: 120)
test('fi_pingpong-sealed', find_program('pingpong.sh'), args: [provider, sluice_command],
  suite: ['provider', 'full'], timeout: 120)

# With keys, a caller has to vouch for its address. Peers must come and go as they do without.
test('provider-sealed', find_program('sealed.sh'), args: [sluice_command, provider_test],
  depends: provider, env: provider_env + {'CK_RUN_CASE': 'peers'}, suite: ['provider', 'full'],
  timeout: 120)
