more_logic += files(
  'documents.cpp',
  'home_files.cpp',
  'login_url.cpp',
  'logins.cpp',
  'plan.cpp',
  'profile.cpp',
  'program.cpp',
  'summary.cpp',
)
