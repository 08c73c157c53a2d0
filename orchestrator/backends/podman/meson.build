more_logic += files('own_files.cpp', 'plan.cpp', 'root.cpp')
more_engine += files('backend.cpp')
more_logic += files('../bwrap/snapshot.cpp')
more_engine += files('../bwrap/enclosure.cpp', '../bwrap/spares.cpp')
