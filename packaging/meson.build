units = custom_target(
  input: ['apparmor-profile.in', 'cordond.service.in', 'cordond.socket'],
  output: 'units.hpp',
  command: [embed, '@INPUT@'],
  capture: true,
)

# systemd searches lib only under these two. Elsewhere, as in ~/.local, it follows the XDG data folders.
prefix = get_option('prefix')
unit_folder = (prefix in ['/usr', '/usr/local'] ? 'lib' : get_option('datadir')) / 'systemd/user'

# Quoted as in cli/service.cpp.
daemon_word = prefix / get_option('bindir') / 'cordond'
if daemon_word.contains(' ') or daemon_word.contains('%') or daemon_word.contains('$')
  daemon_word = '":@0@"'.format(daemon_word.replace('%', '%%'))
endif

configure_file(
  input: 'cordond.service.in',
  output: 'cordond.service',
  configuration: {'cordond': daemon_word},
  install_dir: unit_folder,
)
install_data('cordond.socket', install_dir: unit_folder)

# Not into /etc/apparmor.d: AppArmor before version 4 cannot read it, and loading it is the administrator's choice.
# The characters are those that cli/doctor/doctor.cpp refuses.
bindir = prefix / get_option('bindir')
is_plain = true
foreach character : ['"', '\\', '*', '?', '[', ']', '{', '}', '^', '\n']
  is_plain = is_plain and not bindir.contains(character)
endforeach
if is_plain
  configure_file(
    input: 'apparmor-profile.in',
    output: 'apparmor-profile',
    configuration: {'bindir': bindir},
    install_dir: get_option('datadir') / 'cordon',
  )
else
  warning('No AppArmor profile is installed, since it cannot name ' + bindir)
endif

install_data(
  'completions/cordon.bash',
  rename: 'cordon',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_data('completions/_cordon', install_dir: get_option('datadir') / 'zsh/site-functions')

doc_folder = get_option('datadir') / 'doc/cordon'
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', install_dir: doc_folder)
install_subdir('../docs', install_dir: doc_folder)
install_data(
  '../proto/openrpc.json', '../proto/clients/cordon.py', '../proto/clients/cordon.ts',
  install_dir: get_option('datadir') / 'cordon',
)

# At installation, so that an ordinary build does not wait for them. cordon(1) is made by running cordon.
meson.add_install_script(
  find_program('python3', native: true), files('man/install.py'), meson.project_version(), prefix / get_option('mandir'),
  meson.is_cross_build() ? [] : [meson.project_build_root() / 'orchestrator/cordon'],
)
