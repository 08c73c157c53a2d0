more_logic += files(
  'audit.cpp',
  'audit_files.cpp',
  'audit_line.cpp',
  'build_spec.cpp',
  'policy_digest.cpp',
  'redact.cpp',
  'state_folder.cpp',
  'store.cpp',
  'vault.cpp',
)
