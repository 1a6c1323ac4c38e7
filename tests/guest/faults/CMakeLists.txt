# The real daemon, with a Checkpoint that kills it where a test says.
add_executable(capfenced_mortal checkpoint.cc)
target_link_libraries(capfenced_mortal PRIVATE capfence_daemon)

target_sources(guest_test PRIVATE crash_test.cc host_test.cc rig.cc upgrade_test.cc)
target_link_libraries(guest_test PRIVATE capfence_store)
add_dependencies(guest_test capfenced_mortal)
