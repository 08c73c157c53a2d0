# All but the _darwin files is built on Linux too, where the tests drive it against stand-ins.
more_logic += files(
  'file_rules.cpp',
  'name_rules.cpp',
  'network_rules.cpp',
  'patterns.cpp',
  'private_folder.cpp',
  'profile.cpp',
  'protocol.cpp',
  'reports.cpp',
  'sbpl.cpp',
)
lone_logic += files('system_' + host_machine.system() + '.cpp')
more_engine += files('backend.cpp', 'launch.cpp', 'system_log.cpp')

excluded_under_keeper = files('excluded.cpp')
if host_machine.system() == 'darwin'
  more_engine += excluded_under_keeper + files('choose_darwin.cpp')
endif

keeper_sources = files(
  '../../../native-helper/executable.cpp',
  '../../../native-helper/file_calls.cpp',
  'helper/connect.cpp',
  'helper/enter.cpp',
  'helper/keeper.cpp',
  'helper/main.cpp',
)
