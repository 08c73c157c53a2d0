more_logic += files(
  'run_limits.cpp',
)
more_engine += files(
  'engine.cpp',
  'execution.cpp',
  'network.cpp',
  'run.cpp',
  'sandbox.cpp',
  'streams.cpp',
)
