# One program for each folder here, which tests the library of the same name if there is one.
function(capfence_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE $<TARGET_NAME_IF_EXISTS:capfence_${name}>
                                             GTest::gmock_main rapidcheck ${ARG_LIBRARIES})
  use_test_headers(${name}_test)
  add_test(NAME unit.${name} COMMAND ${name}_test)
  set_tests_properties(unit.${name} PROPERTIES
    LABELS unit ENVIRONMENT "RC_PARAMS=seed=4142 max_success=300")
endfunction()

add_subdirectory(base)
add_subdirectory(policy)
add_subdirectory(cli)
add_subdirectory(graph)
add_subdirectory(store)
add_subdirectory(audit)
add_subdirectory(broker)
add_subdirectory(kernel)
add_subdirectory(controller)
add_subdirectory(fleet)
add_subdirectory(api)
add_subdirectory(upgrade)
