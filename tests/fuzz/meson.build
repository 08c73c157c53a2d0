targets = files('http.cpp', 'main.cpp', 'messages.cpp', 'network.cpp', 'policies.cpp')

if not get_option('fuzz')
  # Only so that clang-tidy knows how to read them.
  static_library('fuzz-targets', targets, include_directories: root, build_by_default: false)
  subdir_done()
endif

# The parsers and what they call. The linker drops their other functions, so what those call is not needed.
# If it misses a symbol, add that symbol's file here.
parsers = []
foreach folder, names : {
  'proto': ['broker_policy', 'control', 'fd', 'helper_policy', 'passing', 'rules_json', 'system_linux', 'text'],
  'proto/json': ['field', 'parse', 'value'],
  'proto/rules': [
    'git_address', 'git_config', 'git_files', 'git_index', 'git_keys',
    'git_settings', 'glob', 'guard', 'guard_git', 'links',
    'path_rules', 'paths',
  ],
  'proto/syscalls': ['groups', 'table'],
  'orchestrator/backends': ['supervisor_messages'],
  'orchestrator/policy': [
    'address', 'blocked_pattern', 'caller', 'certificates', 'exclusion', 'extraction', 'files', 'hosts', 'mount_table',
    'network', 'parent_proxy', 'policy', 'protected_names', 'requests', 'show', 'special_paths',
  ],
  'orchestrator/policy/formats': [
    'claude', 'claude_permissions', 'clawdius', 'commands', 'imported', 'load', 'native', 'network', 'secrets', 'srt', 'toml',
  ],
  'orchestrator/policy/shell': ['plain_words', 'script', 'wrappers'],
  'orchestrator/proxy': ['dns', 'http_messages', 'http_parser', 'injection', 'masker', 'socks_messages', 'websocket'],
  'orchestrator/rpc': ['handover', 'messages'],
  'orchestrator/support': ['lines', 'platform_linux', 'shell_word'],
  'orchestrator/trust': ['canonical_json', 'manifest', 'tool', 'vault'],
  'orchestrator/trust/tokens': ['stored_bounds', 'within', 'within_network'],
}
  foreach name : names
    parsers += meson.project_source_root() / folder / name + '.cpp'
  endforeach
endforeach

sanitizers = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
executable(
  'fuzz', targets, parsers, simdjson_source, policy_data, syscall_groups,
  cpp_pch: 'pch/standard.hpp',
  include_directories: [root, simdjson_include],
  dependencies: dependency('libidn2'),
  # Warnings are the main build's business. The assertions catch an index past a string's end.
  cpp_args: sanitizers + ['-w', '-D_GLIBCXX_ASSERTIONS', '-fpch-instantiate-templates', '-gline-tables-only'],
  link_args: sanitizers + ['-fuse-ld=lld'],
)
