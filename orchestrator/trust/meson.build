more_logic += files(
  'audit.cpp',
  'audit_files.cpp',
  'audit_line.cpp',
  'build_spec.cpp',
  'crypto.cpp',
  'keyring.cpp',
  'policy_digest.cpp',
  'redact.cpp',
  'secret_input.cpp',
  'state_folder.cpp',
  'store.cpp',
  'vault.cpp',
  'vault_key.cpp',
)
more_cli += files('../cli/secret.cpp', '../cli/tool.cpp')
