more_logic += files(
  'build_spec.cpp',
  'canonical_json.cpp',
  'grants.cpp',
  'logins.cpp',
  'manifest.cpp',
  'signature.cpp',
  'tool.cpp',
  'tool_policy.cpp',
  'tool_run.cpp',
)
