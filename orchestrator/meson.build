# Libraries are linked statically or used as headers: loading them takes longer than starting a sandbox.
boost = dependency('boost', version: '>=1.81', include_type: 'system')
cli11 = dependency('CLI11', include_type: 'system')
if host_machine.system() == 'linux'
  # Not all that pkg-config lists for a static link, such as zstd: the little that is linked needs none of it.
  crypto = cpp.find_library('crypto', static: true, has_headers: 'openssl/ssl.h')
else
  crypto = dependency('libcrypto', static: true)
endif
idn2 = dependency('libidn2', static: true)
unistring = cpp.find_library('unistring', static: true)
zlib = dependency('zlib', static: true)
threads = dependency('threads')
spdlog = declare_dependency(
  dependencies: dependency('spdlog').partial_dependency(includes: true),
  compile_args: '-DFMT_HEADER_ONLY',
)

toml = dependency('tomlplusplus', include_type: 'system').partial_dependency(includes: true)

cpp.has_header('dtl/dtl.hpp', required: true)

# Each list of sources is compiled as one file; see tools/unite. These are not: they configure a library with macros, or
# the tests link something else in their place.
lone_logic = files('support/digest.cpp', 'support/openssl.cpp')
lone_engine = []
lone_cli = []

# A file whose name ends in _linux or _darwin is for that system alone. tools/cross.sh lists the same for macOS.
system = host_machine.system()
folders = [
  'policy', 'workspace', 'engine', 'proxy', 'agents', 'audit', 'backends/seatbelt', 'cli/doctor', 'cli/help',
  'cli/mcp', 'cli/shell', 'diagnostics', 'state', 'tokens', 'tools', 'vault',
]
if system == 'linux'
  folders += 'backends/podman'
  subdir('backends/preload')
endif

lists = {}
foreach folder : folders
  more_logic = []
  more_engine = []
  more_cli = []
  subdir(folder)
  lists += {folder: {'logic': more_logic, 'engine': more_engine, 'cli': more_cli}}
endforeach

more_logic = files(
  'backends/brokered.cpp',
  'backends/bwrap/plan.cpp',
  'backends/cgroup.cpp',
  'backends/preload/library_' + system + '.cpp',
  'backends/programs.cpp',
  'rpc/disposal.cpp',
  'rpc/handover.cpp',
  'rpc/messages.cpp',
  'rpc/owner.cpp',
  'rpc/owner_' + system + '.cpp',
  'rpc/sockets.cpp',
  'support/lines.cpp',
  'support/platform_' + system + '.cpp',
  'support/process_' + system + '.cpp',
  'support/shell_word.cpp',
  'support/spawn.cpp',
  'support/watch_reads_' + system + '.cpp',
)
more_engine = files(
  'rpc/connection.cpp',
  'rpc/wire.cpp',
  'support/async.cpp',
  'support/child.cpp',
)
if system == 'linux'
  more_logic += files(
    'backends/bwrap/arguments.cpp',
    'backends/bwrap/mounts.cpp',
    'backends/bwrap/populate.cpp',
    'backends/bwrap/process_numbers.cpp',
    'backends/bwrap/snapshot.cpp',
    'backends/landlock/plan.cpp',
    'backends/supervisor_messages.cpp',
    'support/file_watch_linux.cpp',
  )
  more_engine += files(
    'backends/bare_supervisor.cpp',
    'backends/bwrap/backend.cpp',
    'backends/bwrap/enclosure.cpp',
    'backends/bwrap/held_mounts.cpp',
    'backends/bwrap/launch.cpp',
    'backends/bwrap/mounter.cpp',
    'backends/bwrap/spares.cpp',
    'backends/landlock/backend.cpp',
    'backends/supervised.cpp',
  )
  lone_engine += files('backends/choose.cpp', 'backends/unconfined.cpp')
endif
lists += {'backends': {'logic': more_logic, 'engine': more_engine}}

more_daemon = files(
  'daemon/allow.cpp',
  'daemon/files.cpp',
  'daemon/held.cpp',
  'daemon/holders.cpp',
  'daemon/home.cpp',
  'daemon/listener.cpp',
  'daemon/methods.cpp',
  'daemon/parameters.cpp',
  'daemon/private.cpp',
  'daemon/runs.cpp',
  'daemon/sandboxes.cpp',
  'daemon/server.cpp',
  'daemon/tokens.cpp',
  'daemon/undo.cpp',
)
lists += {'daemon': {'daemon': more_daemon}}

# The parts that wait are in the engine, to share its precompiled header.
more_engine = files(
  'cli/agent.cpp',
  'cli/agent_browser.cpp',
  'cli/allow.cpp',
  'cli/client.cpp',
  'cli/hosts.cpp',
  'cli/job.cpp',
  'cli/run.cpp',
)
more_cli = files(
  'cli/explain.cpp',
  'cli/held.cpp',
  'cli/home.cpp',
  'cli/learn.cpp',
  'cli/log.cpp',
  'cli/main.cpp',
  'cli/options.cpp',
  'cli/output.cpp',
  'cli/policy.cpp',
  'cli/question.cpp',
  'cli/report.cpp',
  'cli/sandboxes.cpp',
  'cli/secret.cpp',
  'cli/service.cpp',
  'cli/table.cpp',
  'cli/terminal.cpp',
  'cli/token.cpp',
  'cli/tool.cpp',
  'cli/undo.cpp',
  'cli/watch.cpp',
)
lists += {'cli': {'engine': more_engine, 'cli': more_cli}}

sources = {'logic': lone_logic, 'engine': lone_engine, 'cli': lone_cli, 'daemon': []}
foreach folder, parts : lists
  foreach part, list : parts
    if get_option('united') and list.length() > 1
      name = '@0@_@1@.cpp'.format(folder.underscorify(), part)
      list = [custom_target(input: list, output: name, command: unite, capture: true)]
    endif
    sources += {part: sources[part] + list}
  endforeach
endforeach

# Decides; no event loop.
logic = static_library(
  'logic', generated_headers, sources['logic'],
  cpp_pch: 'pch/logic_precompiled.hpp',
  include_directories: root,
  dependencies: [boost, crypto, idn2, toml, unistring, zlib],
  link_with: proto,
)

# Waits.
engine = static_library(
  'engine', sources['engine'],
  cpp_pch: 'pch/precompiled.hpp',
  include_directories: root,
  dependencies: [boost, threads],
  link_with: logic,
)

log = static_library('log', 'support/log.cpp', include_directories: root, dependencies: spdlog)
static_runtime = []
if system == 'linux'
  find_object = static_library('find-object', 'support/find_object_linux.cpp')
  # Nothing asks for the wrapper until the linker has passed its library.
  static_runtime = declare_dependency(
    link_whole: find_object,
    link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--wrap=_dl_find_object'],
  )
endif

cordon = executable(
  'cordon',
  units,
  sources['cli'],
  include_directories: root,
  dependencies: [cli11, static_runtime, threads],
  link_with: [engine, log],
  install: true,
)

install_symlink('cordon-shell', pointing_to: 'cordon', install_dir: get_option('bindir'))

cordond = executable(
  'cordond',
  'daemon/main.cpp',
  sources['daemon'],
  include_directories: root,
  dependencies: [boost, static_runtime, threads],
  link_with: [engine, log],
  install: true,
)

if system == 'darwin'
  helper = executable(
    'sandbox-helper',
    keeper_sources,
    'backends/seatbelt/helper/confined_darwin.cpp',
    include_directories: root,
    link_with: logic,
    install: true,
  )
endif
