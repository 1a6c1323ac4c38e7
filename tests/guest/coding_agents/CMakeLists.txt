target_sources(guest_test PRIVATE agents_test.cc toolchains_test.cc)
set_source_files_properties(agents_test.cc toolchains_test.cc TARGET_DIRECTORY guest_test
  PROPERTIES COMPILE_DEFINITIONS "CAPFENCE_CODING_AGENTS=\"${CMAKE_CURRENT_SOURCE_DIR}\"")

add_test(NAME guest.agents CONFIGURATIONS Long
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:guest_test> NpmAgents.*)
add_test(NAME guest.toolchains CONFIGURATIONS Long
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:guest_test> Toolchains.*)
set_tests_properties(guest.agents guest.toolchains PROPERTIES LABELS guest TIMEOUT 4500)
