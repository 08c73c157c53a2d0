more_logic += files(
  'bounds.cpp',
  'ceiling.cpp',
  'stored_bounds.cpp',
  'tokens.cpp',
  'within.cpp',
  'within_network.cpp',
)
