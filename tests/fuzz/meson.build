targets = files('../broker/rig.cpp', 'broker.cpp', 'http.cpp', 'main.cpp', 'messages.cpp', 'network.cpp', 'policies.cpp', 'ssh_agent.cpp', 'tool_settings.cpp')

if not get_option('fuzz')
  # Only so that clang-tidy knows how to read them.
  static_library('fuzz-targets', targets, include_directories: root, build_by_default: false)
  subdir_done()
endif

# The parsers and what they call. The linker drops their other functions, so what those call is not needed.
# If it misses a symbol, add that symbol's file here.
parsers = proto_sources + broker_sources + files('../../native-helper/confine/seccomp/program.cpp', '../../native-helper/confine/seccomp/rules.cpp')
foreach folder, names : {
  'orchestrator/backends': ['supervisor_messages'],
  'orchestrator/policy': ['policy'],
  'orchestrator/policy/commands': ['blocked_pattern', 'environment', 'exclusion', 'secret_names'],
  'orchestrator/policy/commands/shell': ['plain_words', 'script', 'wrappers'],
  'orchestrator/policy/formats': [
    'claude', 'claude_permissions', 'clawdius', 'commands', 'imported', 'load', 'native', 'network', 'secrets', 'show', 'srt', 'toml',
  ],
  'orchestrator/policy/network': [
    'address', 'certificates', 'extraction', 'group_table', 'hosts', 'network', 'parent_proxy', 'requests',
  ],
  'orchestrator/policy/resolve': ['files', 'mount_table', 'protected_names', 'special_paths'],
  'orchestrator/policy/signing': ['agent_messages'],
  'orchestrator/policy/spec': ['user_context'],
  'orchestrator/policy/tool_settings': [
    'clean', 'line_syntaxes', 'logins', 'syntax', 'table', 'toml_writer', 'urls', 'xml', 'yaml',
  ],
  'orchestrator/proxy/dns': ['dns'],
  'orchestrator/proxy/http': ['messages', 'parser'],
  'orchestrator/proxy/inspect': ['injection', 'masker', 'websocket'],
  'orchestrator/proxy/socks': ['messages'],
  'orchestrator/rpc': ['handover', 'messages'],
  'orchestrator/support': ['lines', 'platform_linux', 'shell_word'],
  'orchestrator/tokens': ['stored_bounds', 'within', 'within_network'],
  'orchestrator/tools': ['canonical_json', 'manifest', 'tool'],
  'orchestrator/vault': ['vault'],
}
  list = []
  foreach name : names
    file = files(meson.project_source_root() / folder / name + '.cpp')
    # These configure a library with macros.
    if name in ['parser', 'toml'] or not get_option('united')
      parsers += file
    else
      list += file
    endif
  endforeach
  if list.length() > 0
    parsers += custom_target(input: list, output: folder.underscorify() + '.cpp', command: unite, capture: true)
  endif
endforeach

sanitizers = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
executable(
  'fuzz', targets, parsers, simdjson_source, policy_data,
  cpp_pch: 'pch/standard.hpp',
  include_directories: [root, simdjson_include],
  dependencies: dependency('libidn2'),
  # Warnings are the main build's business. The assertions catch an index past a string's end.
  cpp_args: sanitizers + ['-w', '-D_GLIBCXX_ASSERTIONS', '-fpch-instantiate-templates', '-gline-tables-only'],
  link_args: sanitizers + ['-fuse-ld=lld'],
)
