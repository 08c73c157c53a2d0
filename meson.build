project(
  'cordon', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  # A higher optimization takes a fifth longer to build, and gains little: the time goes to system calls.
  default_options: [
    'cpp_std=gnu++20', 'optimization=1', 'debug=false', 'warning_level=2', 'b_pie=true', 'b_staticpic=false',
  ],
)

cpp = meson.get_compiler('cpp')
root = include_directories('.')

add_project_arguments(
  '-DCORDON_VERSION="@0@"'.format(meson.project_version()),
  # Policies are small; the portable parser spares the start-up cost of choosing one by CPU.
  '-DSIMDJSON_EXCEPTIONS=0', '-DSIMDJSON_IMPLEMENTATION_ICELAKE=0', '-DSIMDJSON_IMPLEMENTATION_HASWELL=0',
  '-DSIMDJSON_IMPLEMENTATION_WESTMERE=0', '-DSIMDJSON_IMPLEMENTATION_ARM64=0',
  language: 'cpp',
)
if cpp.get_id() == 'gcc'
  add_project_arguments(
    '-Wshadow=local',
    # g++ 12 raises these wrongly, in std::string's operator+ and in Asio's coroutine frames.
    '-Wno-restrict', '-Wno-mismatched-new-delete',
    # It takes a united source for a header.
    '-Wno-subobject-linkage',
    # In a united source this makes huge functions, which are slow to compile.
    '-fno-inline-functions-called-once',
    # In KiB. Collecting its garbage from 128 MiB on takes a tenth of the compiler's time.
    '--param=ggc-min-heapsize=600000',
    language: 'cpp',
  )
else
  # simdjson 3.0 has one.
  add_project_arguments(cpp.get_supported_arguments('-Wno-deprecated-literal-operator'), language: 'cpp')
endif
# Only with the compilers that CI has: another one's new warning is no reason to stop a user's build.
if (cpp.get_id() == 'gcc' and cpp.version().version_compare('<13')) or get_option('fuzz')
  add_project_arguments('-Werror', language: 'cpp')
endif
if host_machine.system() == 'linux'
  add_project_arguments(
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong', '-fstack-clash-protection', '-ffunction-sections', '-fdata-sections',
    language: 'cpp',
  )
  add_project_link_arguments('-Wl,--gc-sections', '-Wl,-z,relro,-z,now', language: 'cpp')
else
  add_project_arguments('-Wno-missing-field-initializers', '-fstack-protector-strong', language: 'cpp')
endif

simdjson = subproject('simdjson')
simdjson_source = simdjson.get_variable('source')
simdjson_include = simdjson.get_variable('include')

unite = [find_program('tools/unite'), '@INPUT@']

subdir('policies')
subdir('proto')
if get_option('fuzz')
  subdir('native-helper/broker')
  subdir('tests/fuzz')
  subdir_done()
endif
subdir('packaging')
generated_headers = [syscall_groups, agent_profiles, policy_data, units]
if host_machine.system() == 'linux'
  subdir('native-helper')
endif
subdir('orchestrator')
alias_target('generated-headers', generated_headers)
if get_option('tests') and host_machine.system() == 'linux'
  subdir('tests')
endif
