toolchain = run_command(
  files('toolchain'), meson.current_build_dir() / 'system-headers', meson.get_external_property('sys_root', '/'),
  cpp.cmd_array(),
  check: false,
)
if toolchain.returncode() != 0
  error(toolchain.stderr())
endif
toolchain_folders = toolchain.stdout().strip().split('\n')
musl = toolchain_folders[0]

# meson names sources from the build folder, and an assertion would put that name in the helper.
way_to_source = run_command(
  'realpath', '--relative-to', meson.project_build_root(), meson.project_source_root(),
  check: true,
).stdout().strip()

musl_args = [
  '-fmacro-prefix-map=@0@/='.format(way_to_source),
  '-nostdinc', '-include', meson.current_source_dir() / 'prelude.hpp',
  '-fno-exceptions', '-fno-rtti', '-fno-threadsafe-statics', '-fno-asynchronous-unwind-tables',
  '-fPIE', '-U_FORTIFY_SOURCE', '-D_GLIBCXX_ASSERTIONS', '-fno-sanitize=all', '-fno-profile-arcs',
]
# The sanitizers' libraries need glibc, but a trap needs none.
if get_option('b_sanitize').contains('undefined')
  musl_args += ['-fsanitize=undefined', '-fsanitize-undefined-trap-on-error']
endif
foreach folder : toolchain_folders
  # meson would drop -isystem for a folder that the compiler searches by default.
  if folder != musl
    musl_args += '-idirafter' + folder
  endif
endforeach

gcc_file = {}
foreach name : ['crtbeginS.o', 'crtendS.o', 'libgcc.a', 'libcap.a']
  gcc_file += {name: run_command(cpp.cmd_array(), '-print-file-name=' + name, check: true).stdout().strip()}
endforeach
