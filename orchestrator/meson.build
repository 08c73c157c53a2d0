# Libraries are linked statically or used as headers: loading them takes longer than starting a sandbox.
boost = dependency('boost', version: '>=1.81', include_type: 'system')
cli11 = dependency('CLI11', include_type: 'system')
crypto = dependency('libcrypto', static: true)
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

# Folders with a list of their own add to these.
more_logic = []
more_engine = []
more_cli = []
subdir('agents')
subdir('audit')
subdir('backends/seatbelt')
subdir('cli/doctor')
subdir('cli/help')
subdir('diagnostics')
subdir('engine')
subdir('policy')
subdir('proxy')
subdir('state')
subdir('tokens')
subdir('tools')
subdir('vault')
subdir('workspace')

# A file whose name ends in _linux or _darwin is for that system alone. tools/cross.sh lists the same for macOS.
system = host_machine.system()
foreach name : ['backends/preload/library', 'rpc/owner', 'support/platform']
  more_logic += files(name + '_' + system + '.cpp')
endforeach
if system == 'linux'
  subdir('backends/podman')
  subdir('backends/preload')
  more_logic += files(
    'backends/bwrap/arguments.cpp',
    'backends/bwrap/mounts.cpp',
    'backends/bwrap/populate.cpp',
    'backends/bwrap/process_numbers.cpp',
    'backends/landlock/plan.cpp',
    'backends/supervisor_messages.cpp',
  )
  more_engine += files(
    'backends/bare_supervisor.cpp',
    'backends/bwrap/backend.cpp',
    'backends/bwrap/held_mounts.cpp',
    'backends/bwrap/launch.cpp',
    'backends/bwrap/mounter.cpp',
    'backends/choose.cpp',
    'backends/landlock/backend.cpp',
    'backends/supervised.cpp',
    'backends/unconfined.cpp',
  )
endif

# Decides; no event loop.
logic = static_library(
  'logic',
  policy_data,
  more_logic,
  'backends/brokered.cpp',
  'backends/bwrap/plan.cpp',
  'backends/cgroup.cpp',
  'backends/programs.cpp',
  'rpc/disposal.cpp',
  'rpc/handover.cpp',
  'rpc/messages.cpp',
  'rpc/owner.cpp',
  'rpc/sockets.cpp',
  'support/digest.cpp',
  'support/lines.cpp',
  'support/openssl.cpp',
  'support/shell_word.cpp',
  'support/spawn.cpp',
  cpp_pch: 'pch/logic_precompiled.hpp',
  include_directories: root,
  dependencies: [boost, crypto, idn2, toml, unistring, zlib],
  link_with: proto,
)

# Waits. The front ends' waiting parts are here too, to share the precompiled header.
engine = static_library(
  'engine',
  more_engine,
  'cli/agent.cpp',
  'cli/agent_browser.cpp',
  'cli/allow.cpp',
  'cli/client.cpp',
  'cli/hosts.cpp',
  'cli/job.cpp',
  'cli/mcp.cpp',
  'cli/run.cpp',
  'daemon/allow.cpp',
  'daemon/held.cpp',
  'daemon/holders.cpp',
  'daemon/home.cpp',
  'daemon/methods.cpp',
  'daemon/parameters.cpp',
  'daemon/runs.cpp',
  'daemon/sandboxes.cpp',
  'daemon/server.cpp',
  'daemon/tokens.cpp',
  'daemon/undo.cpp',
  'rpc/connection.cpp',
  'rpc/wire.cpp',
  'support/async.cpp',
  'support/child.cpp',
  cpp_pch: 'pch/precompiled.hpp',
  include_directories: root,
  dependencies: [boost, threads],
  link_with: logic,
)

log = static_library('log', 'support/log.cpp', include_directories: root, dependencies: spdlog)
static_runtime = system == 'linux' ? ['-static-libstdc++', '-static-libgcc'] : []

cordon = executable(
  'cordon',
  units,
  more_cli,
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
  include_directories: root,
  dependencies: [cli11, threads],
  link_with: [engine, log],
  link_args: static_runtime,
  install: true,
)

cordond = executable(
  'cordond',
  'daemon/listener.cpp',
  'daemon/main.cpp',
  include_directories: root,
  dependencies: threads,
  link_with: [engine, log],
  link_args: static_runtime,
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
