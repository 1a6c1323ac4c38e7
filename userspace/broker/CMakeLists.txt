add_library(capfence_buffered_socket STATIC buffered_socket.cc)
target_link_libraries(capfence_buffered_socket PUBLIC capfence_base)

add_library(capfence_heads STATIC heads.cc)
target_link_libraries(capfence_heads PUBLIC capfence_base PRIVATE capfence_problem)

add_library(capfence_broker STATIC files.cc daemon_channel.cc proxy.cc socks.cc stream.cc connection_limits.cc)
target_link_libraries(capfence_broker PUBLIC capfence_heads capfence_buffered_socket capfence_policy
                                      PRIVATE capfence_client Threads::Threads)

add_executable(capfence-broker main.cc)
target_link_libraries(capfence-broker PRIVATE capfence_broker capfence_entry)
set_target_properties(capfence-broker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${broker_dir})
install(TARGETS capfence-broker DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/capfence)
