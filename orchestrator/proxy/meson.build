more_logic += files(
  'dns/dns.cpp',
  'gate/sockets.cpp',
  'gate/verdict.cpp',
  'http/messages.cpp',
  'inspect/authority.cpp',
  'inspect/injection.cpp',
  'inspect/inspection.cpp',
  'inspect/masker.cpp',
  'inspect/websocket.cpp',
  'socks/messages.cpp',
)
more_engine += files(
  'dns/transparent.cpp',
  'gate/dial.cpp',
  'gate/gate.cpp',
  'gate/resolver.cpp',
  'http/http.cpp',
  'inspect/exchange.cpp',
  'inspect/tls.cpp',
  'pump.cpp',
  'server.cpp',
  'session.cpp',
  'socks/socks.cpp',
  'stream.cpp',
  'tunnel.cpp',
)
lone_logic += files('http/parser.cpp')
