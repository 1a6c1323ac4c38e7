set(made ${CMAKE_CURRENT_BINARY_DIR}/made)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# A sanitizer's runtime needs what the unit forbids, and nobody ships such a build.
if(CAPFENCE_SANITIZE)
  return()
endif()

add_test(NAME package.build COMMAND ${here}/build ${PROJECT_BINARY_DIR} ${made})
add_test(NAME package.contents COMMAND ${here}/contents ${made})
add_test(NAME package.setup COMMAND ${here}/setup)
capfence_guest_test(package.lifecycle 600 --systemd -- ${here}/lifecycle ${made})
capfence_guest_test(package.debian_13 600 LONG --kernel 6.12 --debian-13 --systemd --
                    ${here}/debian-13 ${made} $<TARGET_FILE:demo-actor>)
set_tests_properties(package.build PROPERTIES FIXTURES_SETUP package)
set_tests_properties(package.contents package.lifecycle package.debian_13
                     PROPERTIES FIXTURES_REQUIRED package)

add_test(NAME install.from_git CONFIGURATIONS Long COMMAND ${here}/from-git)
add_test(NAME build.types CONFIGURATIONS Long COMMAND ${here}/build-types)
set_tests_properties(install.from_git build.types PROPERTIES RUN_SERIAL ON TIMEOUT 7200)

# Release 0.1.0 starts on no kernel after 6.18.
set(release ${PROJECT_BINARY_DIR}/release-0.1.0)
set(upgrade ${PROJECT_SOURCE_DIR}/tests/upgrade)
add_test(NAME upgrade.build CONFIGURATIONS Long COMMAND ${upgrade}/build-release ${release})
set_tests_properties(upgrade.build PROPERTIES FIXTURES_SETUP release RUN_SERIAL ON TIMEOUT 3600)
foreach(kernel 6.1 6.12 6.18)
  capfence_guest_test(upgrade.${kernel} 1800 LONG --kernel ${kernel} --systemd --
                      ${upgrade}/live ${release} ${made} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  set_tests_properties(upgrade.${kernel} PROPERTIES FIXTURES_REQUIRED "package;release")
endforeach()
add_test(NAME upgrade.api COMMAND ${upgrade}/api_test.py ${upgrade}/0.1.0/openapi.json
                                  ${PROJECT_BINARY_DIR}/packaging/openapi.json)
