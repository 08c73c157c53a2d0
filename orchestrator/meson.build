# Libraries are linked statically or used as headers: loading them takes longer than starting a sandbox.
boost = dependency('boost', version: '>=1.81', include_type: 'system')
cli11 = dependency('CLI11', include_type: 'system')
crypto = dependency('libcrypto', static: true)
threads = dependency('threads')
spdlog = declare_dependency(
  dependencies: dependency('spdlog').partial_dependency(includes: true),
  compile_args: '-DFMT_HEADER_ONLY',
)

# Decides; no event loop and no Boost.
logic = static_library(
  'logic',
  policy_data,
  'backends/bwrap/arguments.cpp',
  'backends/bwrap/plan.cpp',
  'backends/bwrap/furnish.cpp',
  'backends/bwrap/mounts.cpp',
  'backends/programs.cpp',
  'engine/explain.cpp',
  'engine/result.cpp',
  'policy/caller.cpp',
  'policy/discover/caches.cpp',
  'policy/discover/git_settings.cpp',
  'policy/discover/repository.cpp',
  'policy/discover/survey.cpp',
  'policy/discover/toolchains.cpp',
  'policy/environment.cpp',
  'policy/expand.cpp',
  'policy/files.cpp',
  'policy/formats/load.cpp',
  'policy/formats/native.cpp',
  'policy/formats/network.cpp',
  'policy/formats/srt.cpp',
  'policy/git_config.cpp',
  'policy/mount_table.cpp',
  'policy/protected_names.cpp',
  'policy/resolve.cpp',
  'policy/show.cpp',
  'policy/special_paths.cpp',
  'policy/walk.cpp',
  include_directories: root,
  dependencies: crypto,
  link_with: proto,
)

# Waits.
engine = static_library(
  'engine',
  'backends/bwrap/backend.cpp',
  'backends/bwrap/furnisher.cpp',
  'backends/choose.cpp',
  'backends/supervised.cpp',
  'cli/job.cpp',
  'cli/run.cpp',
  'engine/run.cpp',
  'engine/sandbox.cpp',
  'support/async.cpp',
  'support/child.cpp',
  cpp_pch: 'pch/precompiled.hpp',
  include_directories: root,
  dependencies: [boost, threads],
  link_with: logic,
)

cordon = executable(
  'cordon',
  'cli/flags.cpp',
  'cli/main.cpp',
  'cli/options.cpp',
  'cli/policy.cpp',
  'cli/report.cpp',
  'cli/summary.cpp',
  'cli/terminal.cpp',
  'support/log.cpp',
  include_directories: root,
  dependencies: [cli11, spdlog, threads],
  link_with: engine,
  link_args: ['-static-libstdc++', '-static-libgcc'],
  install: true,
)
