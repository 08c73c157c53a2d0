subdir('unit')

python = find_program('/usr/bin/python3', 'python3')
test(
  'e2e', python,
  args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', '--numprocesses', 'auto'],
  workdir: meson.current_source_dir() / 'e2e',
  env: {
    'CORDON_PROGRAMS': ':'.join([cordon.full_path(), helper.full_path()]),
    'CORDON_TEST_SERVERS': meson.project_build_root() / 'servers',
  },
  depends: [cordon, helper],
  timeout: 3000,
)
