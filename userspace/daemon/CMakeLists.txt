# An object library, so that the crash tests can link the same daemon with their own Checkpoint.
add_library(capfence_daemon OBJECT folders.cc loop.cc main.cc options.cc)
target_link_libraries(capfence_daemon PUBLIC capfence_api CLI11::CLI11 spdlog::spdlog PkgConfig::libsystemd)

add_executable(capfenced)
target_link_libraries(capfenced PRIVATE capfence_daemon)
install(TARGETS capfenced RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
