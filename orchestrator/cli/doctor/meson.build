more_logic += files('diagnose.cpp', 'diagnose_confinement.cpp', 'diagnose_namespaces.cpp', 'show.cpp')
more_engine += files('try_daemon.cpp')
more_cli += files('attempt.cpp', 'doctor.cpp', 'try_backend.cpp')

if host_machine.system() == 'linux'
  more_cli += files('linux/confinement.cpp', 'linux/gather.cpp', 'linux/namespaces.cpp', 'linux/surroundings.cpp')
  more_cli += custom_target(
    input: helper,
    output: 'helper_digest.cpp',
    command: [find_program('linux/record-digest'), '@INPUT@'],
    capture: true,
  )
endif
