# Compiled twice: against musl for the helper, and against glibc for everything else.
proto_sources = [syscall_groups] + files(
  'broker_policy.cpp',
  'control.cpp',
  'fd.cpp',
  'folders.cpp',
  'helper_policy.cpp',
  'json/field.cpp',
  'json/parse.cpp',
  'json/value.cpp',
  host_machine.system() == 'linux' ? 'kernel.cpp' : 'kernel_darwin.cpp',
  'passing.cpp',
  'rules/disk.cpp',
  'rules/git_address.cpp',
  'rules/git_config.cpp',
  'rules/git_files.cpp',
  'rules/git_index.cpp',
  'rules/git_keys.cpp',
  'rules/git_settings.cpp',
  'rules/glob.cpp',
  'rules/guard.cpp',
  'rules/guard_git.cpp',
  'rules/links.cpp',
  'rules/path_rules.cpp',
  'rules/paths.cpp',
  'rules/repositories.cpp',
  'rules_json.cpp',
  'syscalls/groups.cpp',
  'syscalls/table.cpp',
  'system_' + host_machine.system() + '.cpp',
  'text.cpp',
)
if host_machine.system() == 'linux'
  proto_sources += files('scratch.cpp')
endif

proto = static_library('proto', proto_sources, simdjson_source, include_directories: [root, simdjson_include])
