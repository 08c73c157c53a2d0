# Only the source is exported: it is compiled once against musl and once against glibc.
project('simdjson', version: '3.0.1', license: 'Apache-2.0')

source = files('singleheader/simdjson.cpp')
include = include_directories('singleheader', is_system: true)
