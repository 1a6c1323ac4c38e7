# These are only ever part of a program, so calls within them may be inlined.
add_compile_options(-fno-semantic-interposition)

add_library(capfence_broker_wire STATIC
  wire/credentials.cc wire/dns.cc wire/first_bytes.cc wire/head.cc wire/http1.cc wire/http2.cc
  wire/problems.cc wire/redactor.cc wire/reply_filter.cc wire/socks.cc wire/websocket.cc)
target_link_libraries(capfence_broker_wire PUBLIC capfence_policy capfence_problem
                                           PRIVATE PkgConfig::libnghttp2 ZLIB::ZLIB)

# What the daemon needs too.
add_library(capfence_broker_channel STATIC channel.cc upstream_proxy.cc)
target_link_libraries(capfence_broker_channel PUBLIC capfence_broker_wire)

add_library(capfence_broker STATIC
  async.cc buffered_socket.cc connection_limits.cc daemon_link.cc files.cc permit.cc
  recent_lookups.cc resolver.cc server.cc session.cc socket_source.cc stream.cc tls.cc
  stages/accept.cc stages/authorise.cc stages/dial.cc stages/exchange.cc stages/forward_http1.cc
  stages/forward_http2.cc stages/lookups.cc stages/rewrite.cc stages/route.cc stages/tunnel.cc)
target_link_libraries(capfence_broker PUBLIC capfence_broker_channel capfence_certificates OpenSSL::SSL
                                      PRIVATE capfence_client capfence_entry)

add_executable(capfence-broker main.cc)
target_link_libraries(capfence-broker PRIVATE capfence_broker capfence_entry)
set_target_properties(capfence-broker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${broker_dir})
install(TARGETS capfence-broker DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/capfence)
