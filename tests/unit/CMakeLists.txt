# The unit tests always run under a sanitizer. A build that has none makes them in a second build
# beneath it, with ASan and UBSan. Its own targets for them are for a quick look while editing.
if(CAPFENCE_SANITIZE)
  set(programs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
else()
  set(unbuilt EXCLUDE_FROM_ALL)
  set(programs ${PROJECT_BINARY_DIR}/unit/bin)
  add_test(NAME unit.build COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build ${PROJECT_BINARY_DIR})
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set_tests_properties(unit.build PROPERTIES
    LABELS unit FIXTURES_SETUP unit_tests PROCESSORS ${cores} COST 10000)
endif()
add_custom_target(unit_tests)

# One program for each folder here, which tests the library of the same name if there is one.
function(capfence_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE $<TARGET_NAME_IF_EXISTS:capfence_${name}>
                                             GTest::gmock_main rapidcheck ${ARG_LIBRARIES})
  use_test_headers(${name}_test)
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ${unity})
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME unit.${name} COMMAND ${programs}/${name}_test)
  set_tests_properties(unit.${name} PROPERTIES
    LABELS unit FIXTURES_REQUIRED unit_tests ENVIRONMENT "RC_PARAMS=seed=4142 max_success=150")
endfunction()

foreach(folder base policy cli graph store audit broker kernel controller fleet api runtime upgrade)
  add_subdirectory(${folder} ${unbuilt})
endforeach()
