more_logic += files('own_files.cpp', 'plan.cpp', 'root.cpp')
more_engine += files('backend.cpp')
