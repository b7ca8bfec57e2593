# With -Dlibfuzzer=true these are the fuzzers of ./dev fuzz. Otherwise they replay their corpora.
fuzz_main = declare_dependency(sources: files('replay.c'))
if get_option('libfuzzer')
  fuzz_main = declare_dependency(link_args: '-fsanitize=fuzzer')
endif

fuzz_targets = {
  'connection': declare_dependency(dependencies: sim_dep,
    sources: files('connection/application.c', 'connection/liar.c', 'connection/script.c')),
}

foreach name, parts : fuzz_targets
  program = executable('fuzz_' + name, 'fuzz.c',
    dependencies: [parts, fuzz_main, sluice_internal_dep, check.partial_dependency(includes: true)])
  if get_option('libfuzzer')
    continue
  endif
  test('fuzz-' + name, program, args: meson.current_source_dir() / 'corpus' / name, suite: 'fuzz')
endforeach
