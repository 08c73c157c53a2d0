more_engine += files('try_daemon.cpp')
more_cli += files('doctor.cpp', 'try_backend.cpp')
