embed = find_program('embed')

syscall_groups = custom_target(
  input: 'syscall-groups.txt',
  output: 'syscall_groups.hpp',
  command: [embed, '@INPUT@'],
  capture: true,
)
