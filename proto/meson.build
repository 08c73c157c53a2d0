# Compiled twice: against musl for the helper, and against glibc for everything else.
proto_sources = files(
  'base/assert.cpp',
  'base/fd.cpp',
  'base/folders.cpp',
  'json/field.cpp',
  'json/parse.cpp',
  'json/value.cpp',
  'wire/broker_mode.cpp',
  'wire/broker_policy.cpp',
  'wire/control.cpp',
  'wire/file_call.cpp',
  'wire/helper_policy.cpp',
  'wire/holding.cpp',
  'wire/recording.cpp',
  host_machine.system() == 'linux' ? 'base/kernel.cpp' : 'base/kernel_darwin.cpp',
  'base/passing.cpp',
  'rules/disk.cpp',
  'rules/git/address.cpp',
  'rules/git/config.cpp',
  'rules/git/files.cpp',
  'rules/git/index.cpp',
  'rules/git/keys.cpp',
  'rules/git/merge.cpp',
  'rules/git/repositories.cpp',
  'rules/git/settings.cpp',
  'rules/glob.cpp',
  'rules/glob_set.cpp',
  'rules/guard.cpp',
  'rules/guard_git.cpp',
  'rules/guard_held.cpp',
  'rules/guard_home.cpp',
  'rules/links.cpp',
  'rules/origin.cpp',
  'rules/path_rules.cpp',
  'rules/paths.cpp',
  'syscalls/groups.cpp',
  'syscalls/table.cpp',
  'wire/rules_json.cpp',
  'base/system_' + host_machine.system() + '.cpp',
  'base/text.cpp',
)
if host_machine.system() == 'linux'
  proto_sources += files('base/scratch.cpp')
endif
if get_option('united')
  proto_sources = [custom_target(input: proto_sources, output: 'proto.cpp', command: unite, capture: true)]
endif
proto_sources += syscall_groups

proto = static_library(
  'proto', proto_sources, simdjson_source,
  include_directories: [root, simdjson_include],
  build_by_default: false,
)
