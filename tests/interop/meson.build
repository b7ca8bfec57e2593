# By its path, since another Python may come first and would lack the system's packages.
system_python = find_program('/usr/bin/python3', required: false)
if not system_python.found()
  subdir_done()
endif

number = 0
foreach name, back_end : aes_back_ends
  test('interop-' + name, system_python, args: ['-B', files('noise_peer.py'), actor],
    env: {'SLUICE_TEST_AES': number.to_string()}, suite: ['interop', 'sealed'], timeout: 120)
  number += 1
endforeach
