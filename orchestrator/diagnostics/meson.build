more_logic += files(
  'doctor/diagnose.cpp',
  'doctor/diagnose_confinement.cpp',
  'doctor/diagnose_namespaces.cpp',
  'doctor/show.cpp',
  'explain.cpp',
  'hints.cpp',
  'signing.cpp',
  'learn.cpp',
  'result.cpp',
  'summary.cpp',
  'violations.cpp',
  'wording.cpp',
)
more_cli += files(
  'doctor/attempt.cpp',
)

if host_machine.system() == 'linux'
  more_cli += files(
    'doctor/confinement_linux.cpp',
    'doctor/gather_linux.cpp',
    'doctor/namespaces_linux.cpp',
    'doctor/surroundings_linux.cpp',
  )
  lone_cli += custom_target(
    input: helper,
    output: 'helper_digest.cpp',
    command: [find_program('doctor/record-digest'), '@INPUT@'],
    capture: true,
  )
endif
