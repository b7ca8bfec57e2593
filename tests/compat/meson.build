foreach name : ['conversation', 'frames', 'sealed']
  test('compat-' + name, executable('test_' + name, name + '.c', 'fixture.c',
      c_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir()),
      dependencies: [check_main, sim_dep]),
    suite: 'compat')
endforeach
