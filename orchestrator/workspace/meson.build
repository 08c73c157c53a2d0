more_logic += files(
  'diff.cpp',
  'held_changes.cpp',
  'held_host.cpp',
  'held_orders.cpp',
  'held_store.cpp',
  'held_view.cpp',
  'presence.cpp',
  'review.cpp',
  'trees.cpp',
  'workspace.cpp',
)
