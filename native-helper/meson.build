# Decides, and touches nothing; built a second time against glibc for the unit tests.
helper_logic = files('confine/landlock.cpp', 'confine/seccomp/program.cpp', 'confine/seccomp/rules.cpp')

subdir('broker')

helper_sources = helper_logic + files(
  'broker/core/listener.cpp',
  'confine/capabilities.cpp',
  'confine/confine.cpp',
  'connect.cpp',
  'executable.cpp',
  'file_calls.cpp',
  'main.cpp',
  'standalone.cpp',
  'supervisor/command.cpp',
  'supervisor/events.cpp',
  'supervisor/gauges.cpp',
  'supervisor/leftovers.cpp',
  'supervisor/reaper.cpp',
  'supervisor/resources.cpp',
  'supervisor/supervisor.cpp',
  'supervisor/terminal.cpp',
)
if get_option('united')
  helper_sources = [custom_target(input: helper_sources, output: 'helper.cpp', command: unite, capture: true)]
endif
helper_sources += broker_sources + files('musl/allocator.cpp', 'musl/runtime.cpp', 'musl/short_copies.cpp')

subdir('musl')

if cpp.get_id() == 'gcc'
  compiler_args = {'compile': ['-flto'], 'link': ['-flto=auto']}
else
  # clang's -flto needs a plugin that the linker may lack, and it warns of the -pie that meson adds.
  compiler_args = {'compile': [], 'link': ['-Qunused-arguments']}
endif

# Unoptimised code calls into libstdc++, which is not linked.
unstripped_helper = executable(
  'unstripped-helper', helper_sources, proto_sources, simdjson_source,
  include_directories: [root, simdjson_include],
  cpp_args: musl_args + compiler_args['compile'],
  objects: [musl / 'rcrt1.o', musl / 'crti.o', gcc_file['crtbeginS.o']],
  link_args: compiler_args['link'] + [
    '-static-pie', '-nostdlib', '-Wl,--wrap=memcpy', '-fno-profile-arcs',
    # Code is made at link time, and there is no sanitizer's runtime for it to call.
    '-fno-sanitize=all', '-fsanitize-undefined-trap-on-error',
    # The id would be a hash of the debugging information too, which names the build folder.
    '-Wl,--build-id=none',
    gcc_file['libcap.a'], musl / 'libc.a', gcc_file['libgcc.a'], gcc_file['crtendS.o'], musl / 'crtn.o',
  ],
  override_options: ['optimization=s', 'b_pie=false'],
)

# cordon records this file's SHA-256. It is stripped as far as installers would, so that they leave it as it is.
helper = custom_target(
  input: unstripped_helper,
  output: 'sandbox-helper',
  command: [find_program('strip'), '--remove-section=.comment', '--remove-section=.note', '-o', '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x',
)
