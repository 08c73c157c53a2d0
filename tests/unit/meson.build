catch2 = dependency('catch2', include_type: 'system')

unit = executable(
  'unit',
  helper_logic,
  broker_sources,
  '../broker/rig.cpp',
  'main.cpp',
  'test_audit.cpp',
  'test_blocked.cpp',
  'test_broker.cpp',
  'test_control.cpp',
  'test_dns.cpp',
  'test_doctor.cpp',
  'test_excluded.cpp',
  'test_formats.cpp',
  'test_git_settings.cpp',
  'test_guard.cpp',
  'test_hosts.cpp',
  'test_injection.cpp',
  'test_json.cpp',
  'test_plan.cpp',
  'test_policy.cpp',
  'test_protocols.cpp',
  'test_redact.cpp',
  'test_rpc.cpp',
  'test_rules.cpp',
  'test_seatbelt.cpp',
  'test_seccomp.cpp',
  'test_tiers.cpp',
  'test_within.cpp',
  include_directories: root,
  dependencies: [catch2, dependency('libseccomp'), threads],
  link_with: logic,
  # Test bodies take far longer to optimise than to run.
  override_options: 'optimization=0',
)
test('unit', unit, workdir: meson.current_source_dir(), suite: 'unit', priority: 1, timeout: 300)
alias_target('unit-tests', unit)
