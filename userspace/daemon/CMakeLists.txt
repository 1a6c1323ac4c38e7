add_library(capfence_broker_answers STATIC broker_answers.cc)
target_link_libraries(capfence_broker_answers PUBLIC capfence_controller capfence_broker_channel)

# An object library, so that the crash tests can link the same daemon with their own Checkpoint.
add_library(capfence_daemon OBJECT
  broker_ports.cc broker_program.cc brokers.cc file_workers.cc folders.cc
  sandbox_listeners.cc tap_broker.cc tap_ranges.cc taps.cc users.cc loop.cc main.cc fleet_runner.cc options.cc watch.cc)
target_link_libraries(capfence_daemon PUBLIC capfence_api capfence_broker_answers CLI11::CLI11 spdlog::spdlog_header_only
                                             PkgConfig::libbpf PkgConfig::libsystemd)
target_compile_definitions(capfence_daemon PRIVATE CAPFENCE_BROKER_DIR="${broker_dir}")

add_executable(capfenced)
target_link_libraries(capfenced PRIVATE capfence_daemon)
add_dependencies(capfenced capfence-broker)
install(TARGETS capfenced RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
