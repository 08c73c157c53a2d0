more_cli += files('complete.cpp', 'examples.cpp', 'format.cpp', 'reference.cpp')
