more_cli += files('caller.cpp', 'claude_code.cpp', 'keeper.cpp', 'shell.cpp')
more_engine += files('session.cpp')
