add_library(capfence_base STATIC checkpoint.cc clock.cc deadline.cc encoding.cc error.cc files.cc inside.cc
                                 paths.cc sockets.cc text.cc)
target_include_directories(capfence_base PUBLIC ${PROJECT_SOURCE_DIR}/userspace
                                                ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(capfence_base PUBLIC CAPFENCE_VERSION="${PROJECT_VERSION}")
target_link_libraries(capfence_base PUBLIC fmt::fmt-header-only tl::expected Threads::Threads)
if(CAPFENCE_SANITIZE)
  target_sources(capfence_base INTERFACE ${PROJECT_SOURCE_DIR}/tests/sanitizers.cc)
endif()

# Tests link their own in place of these.
set_source_files_properties(checkpoint.cc inside.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(capfence_json STATIC json.cc)
target_link_libraries(capfence_json PUBLIC Boost::headers)

add_library(capfence_problem STATIC problem.cc)
target_link_libraries(capfence_problem PUBLIC capfence_base capfence_json)
