more_logic += files('diagnose.cpp', 'diagnose_confinement.cpp', 'diagnose_namespaces.cpp', 'show.cpp')
more_engine += files('try_daemon.cpp')
more_cli += files('attempt.cpp', 'doctor.cpp', 'try_backend.cpp')

if host_machine.system() == 'linux'
  more_cli += files('confinement_linux.cpp', 'gather_linux.cpp', 'namespaces_linux.cpp', 'surroundings_linux.cpp')
  more_cli += custom_target(
    input: helper,
    output: 'helper_digest.cpp',
    command: [find_program('record-digest'), '@INPUT@'],
    capture: true,
  )
endif
