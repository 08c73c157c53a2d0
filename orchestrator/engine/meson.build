more_logic += files(
  'allowance.cpp',
  'cgroup.cpp',
  'explain.cpp',
  'hints.cpp',
  'learn.cpp',
  'result.cpp',
  'summary.cpp',
  'violations.cpp',
)
more_engine += files(
  'engine.cpp',
  'execution.cpp',
  'network.cpp',
  'run.cpp',
  'sandbox.cpp',
  'streams.cpp',
)
