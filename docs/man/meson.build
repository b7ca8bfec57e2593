foreach page : ['sluice.7', 'fi_sluice.7']
  configure_file(input: page + '.in', output: page, install_dir: get_option('mandir') / 'man7',
    configuration: {
      'version': meson.project_version(),
      'includedir': get_option('prefix') / get_option('includedir'),
      'libdir': get_option('prefix') / get_option('libdir'),
    })
endforeach

# A program's page is its --help, so the two cannot differ.
help2man = find_program('help2man', required: get_option('man'))
if not help2man.found()
  subdir_done()
endif

# Each page's name and section, what it is for, and the program with its command.
pages = [
  ['sluice', '1', 'measure, try and watch Sluice endpoints', sluice_command, ''],
  ['sluiced', '8', 'share a network device among Sluice programs', sluiced, ''],
]
foreach command, purpose : {
  'capture': 'write an endpoint\'s datagrams to a pcap file',
  'cat': 'carry a byte stream between two hosts',
  'doctor': 'check a host\'s devices and set-up',
  'keygen': 'make a key for encrypted connections',
  'perf': 'measure round trip, message rate and bandwidth',
  'ping': 'time round trips to an endpoint',
  'stat': 'watch running endpoints',
  'unseal': 'decrypt a capture with a key log',
}
  pages += [['sluice-' + command, '1', purpose, sluice_command, command]]
endforeach

foreach page : pages
  custom_target(output: page[0] + '.' + page[1], input: 'common.h2m', capture: true,
    command: [help2man, '--no-info', '--include=@INPUT@', '--section', page[1], '--name', page[2],
      '--source', 'Sluice ' + meson.project_version(), '--manual', 'Sluice',
      '--version-string', page[0] + ' ' + meson.project_version(),
      '--help-option', page[4] + ' --help', page[3]],
    install: true, install_dir: get_option('mandir') / 'man' + page[1])
endforeach
