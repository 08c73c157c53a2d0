more_logic += files(
  'crypto.cpp',
  'key.cpp',
  'keyring.cpp',
  'secret_input.cpp',
  'vault.cpp',
)
