embed = find_program('embed')

syscall_groups = custom_target(
  input: 'syscall-groups.txt',
  output: 'syscall_groups.hpp',
  command: [embed, '@INPUT@'],
  capture: true,
)

agent_profiles = custom_target(
  input: [
    'agents/claude.json',
    'agents/codex.json',
    'agents/copilot.json',
    'agents/gemini.json',
    'agents/opencode.json',
    'agents/pi.json',
  ],
  output: 'agent_profiles.hpp',
  command: [embed, '@INPUT@'],
  capture: true,
)

policy_data = custom_target(
  input: [
    'builtin-tools.json',
    'host-groups.json',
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

install_data('agent.schema.json', 'policy.schema.json', install_dir: get_option('datadir') / 'cordon')
