embed = find_program('embed')

syscall_groups = custom_target(
  input: 'syscall-groups.txt',
  output: 'syscall_groups.hpp',
  command: [embed, '@INPUT@'],
  capture: true,
)

policy_data = custom_target(
  input: [
    'builtin-tools.json',
    'machine.json',
    'presets/container.json',
    'presets/development.json',
    'presets/hardened.json',
    'presets/minimal.json',
    'presets/read-only.json',
    'presets/trusted.json',
    'presets/wasm.json',
    'protected-names.json',
    'quiet-probes.json',
    'remedies.json',
    'tool-settings.json',
    'toolchains.json',
  ],
  output: 'data.hpp',
  command: [embed, '@INPUT@'],
  capture: true,
)

install_data('policy.schema.json', install_dir: get_option('datadir') / 'cordon')
