set(made ${CMAKE_CURRENT_BINARY_DIR}/made)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# A sanitizer's runtime needs what the unit forbids, and nobody ships such a build.
if(CAPFENCE_SANITIZE)
  return()
endif()

add_test(NAME package.build COMMAND ${here}/build ${PROJECT_BINARY_DIR} ${made})
add_test(NAME package.contents COMMAND ${here}/contents ${made})
capfence_guest_test(package.lifecycle 600 --systemd -- ${here}/lifecycle ${made})
set_tests_properties(package.build PROPERTIES FIXTURES_SETUP package)
set_tests_properties(package.contents package.lifecycle PROPERTIES FIXTURES_REQUIRED package)

add_test(NAME install.from_git CONFIGURATIONS Long COMMAND ${here}/from-git)
set_tests_properties(install.from_git PROPERTIES RUN_SERIAL ON TIMEOUT 3600)
