more_logic += files('plan.cpp', 'root.cpp')
more_engine += files('backend.cpp')
