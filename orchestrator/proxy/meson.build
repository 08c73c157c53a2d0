more_logic += files(
  'dns.cpp',
  'http_messages.cpp',
  'http_parser.cpp',
  'sockets.cpp',
  'socks_messages.cpp',
  'verdict.cpp',
)
more_engine += files(
  'dial.cpp',
  'gate.cpp',
  'http.cpp',
  'pump.cpp',
  'resolver.cpp',
  'server.cpp',
  'session.cpp',
  'socks.cpp',
  'stream.cpp',
  'tls.cpp',
  'transparent.cpp',
)
