# The C++ example, built as a user would: against an installed library, in both ways.
set(examples ${CMAKE_CURRENT_BINARY_DIR}/examples)
set(library_sources ${PROJECT_SOURCE_DIR}/userspace/client)
file(GLOB public_headers ${PROJECT_SOURCE_DIR}/include/capfence/v1/*.h)
add_custom_command(OUTPUT ${examples}/with-cmake/delegate ${examples}/with-pkg-config
  COMMAND ${CMAKE_COMMAND} -E env CMAKE=${CMAKE_COMMAND} CXX=${CMAKE_CXX_COMPILER}
          SANITIZE=${CAPFENCE_SANITIZE} ${CMAKE_CURRENT_SOURCE_DIR}/build-examples
          ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR} ${examples}
  DEPENDS libcapfence build-examples ${public_headers} ${library_sources}/capfence.pc.in
          ${library_sources}/CMakeLists.txt ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt
          ${PROJECT_SOURCE_DIR}/examples/delegate.cc
  VERBATIM)
add_custom_target(installed_examples DEPENDS ${examples}/with-pkg-config)

# Only so that clang-tidy knows how to read it.
add_library(example_source OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/delegate.cc)
target_link_libraries(example_source PRIVATE libcapfence)

target_sources(guest_test PRIVATE
  examples_test.cc inside_test.cc library_test.cc openapi_test.cc views_test.cc)
target_link_libraries(guest_test PRIVATE libcapfence)
set_source_files_properties(examples_test.cc openapi_test.cc TARGET_DIRECTORY guest_test PROPERTIES
  COMPILE_DEFINITIONS "CAPFENCE_CHECKOUT=\"${PROJECT_SOURCE_DIR}\";CAPFENCE_EXAMPLES=\"${examples}\"")
set_property(SOURCE openapi_test.cc TARGET_DIRECTORY guest_test APPEND PROPERTY
  COMPILE_DEFINITIONS CAPFENCE_OPENAPI_FILE="${PROJECT_BINARY_DIR}/packaging/openapi.json")
add_dependencies(guest_test installed_examples openapi)
