restart_calls = shared_module(
  'restart-calls', 'restart_calls_linux.cpp',
  include_directories: root,
  cpp_args: [
    '-fno-exceptions', '-fno-stack-protector', '-fno-sanitize=all', '-fno-profile-arcs', '-U_GLIBCXX_ASSERTIONS',
  ] + (host_machine.cpu_family() == 'aarch64' ? ['-mno-outline-atomics'] : []),
  link_args: ['-nostdlib', '-fno-sanitize=all', '-fno-profile-arcs', '-s', '-Wl,--build-id=none,--hash-style=both,-z,noseparate-code'],
  override_options: 'optimization=2',
)

restart_calls_bytes = custom_target(
  input: restart_calls,
  output: 'restart_calls.inc',
  command: ['sh', '-ec', 'od -An -v -tu1 "$0" | sed "s/[0-9] /&,/g; s/$/,/"', '@INPUT@'],
  capture: true,
)

generated_headers += restart_calls_bytes
