# The programs as macOS has them, linked to stand-ins for its own. They confine nothing, and are never installed.
stand_in = files('stand_in.cpp')
excluded = static_library(
  'excluded', excluded_under_keeper,
  include_directories: root,
  dependencies: boost,
  override_options: 'optimization=0',
)
foreach name, program : {'cordon': cordon, 'cordond': cordond}
  set_variable('mac_' + name, executable(
    name, stand_in,
    objects: program.extract_all_objects(recursive: false),
    include_directories: root,
    dependencies: threads,
    link_whole: excluded,
    link_with: [engine, log],
    override_options: 'optimization=0',
  ))
endforeach
mac_helper = executable(
  'sandbox-helper', stand_in, keeper_sources,
  include_directories: root,
  dependencies: threads,
  link_with: logic,
  override_options: 'optimization=0',
)
mac_programs = [mac_cordon, mac_cordond, mac_helper]
