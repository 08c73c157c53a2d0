more_logic += files('excerpt.cpp', 'kept_output.cpp', 'protocol.cpp', 'run_report.cpp', 'sight.cpp')
more_engine += files('changes_tool.cpp', 'file_tools.cpp', 'run_tool.cpp', 'server.cpp', 'session.cpp', 'tools.cpp')
