subdir('fuzz')
subdir('seatbelt')
subdir('unit')

python = find_program('/usr/bin/python3', 'python3')
test(
  'e2e', python,
  args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', '--numprocesses', 'auto'],
  workdir: meson.current_source_dir() / 'e2e',
  env: {
    'CORDON_PROGRAMS': ':'.join([cordon.full_path(), cordond.full_path(), helper.full_path()]),
    'CORDON_MAC_PROGRAMS': meson.current_build_dir() / 'seatbelt',
    'CORDON_TEST_SERVERS': meson.project_build_root() / 'servers',
    'CORDON_TEST_NODE': meson.project_build_root() / 'node',
  },
  depends: [cordon, cordond, helper] + mac_programs,
  timeout: 3000,
)
