add_executable(capfenced folders.cc loop.cc main.cc options.cc)
target_link_libraries(capfenced PRIVATE capfence_api CLI11::CLI11 spdlog::spdlog)
install(TARGETS capfenced RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
