more_logic += files(
  'folder.cpp',
  'store.cpp',
)
