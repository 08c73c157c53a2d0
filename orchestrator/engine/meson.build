more_logic += files(
  'run_limits.cpp',
)
more_engine += files(
  'admit.cpp',
  'attend.cpp',
  'engine.cpp',
  'execution.cpp',
  'explainer.cpp',
  'file_access.cpp',
  'granting.cpp',
  'holding.cpp',
  'launch.cpp',
  'network.cpp',
  'policy_memory.cpp',
  'record.cpp',
  'recording.cpp',
  'run.cpp',
  'sandbox.cpp',
  'signing.cpp',
  'streams.cpp',
  'watcher.cpp',
)
