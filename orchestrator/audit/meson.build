more_logic += files(
  'audit.cpp',
  'files.cpp',
  'line.cpp',
  'policy_digest.cpp',
  'redact.cpp',
)
