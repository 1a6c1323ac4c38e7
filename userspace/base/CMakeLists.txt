add_library(capfence_base STATIC checkpoint.cc clock.cc encoding.cc error.cc files.cc inside.cc
                                 interned.cc paths.cc sockets.cc text.cc)
target_include_directories(capfence_base PUBLIC ${PROJECT_SOURCE_DIR}/userspace
                                                ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(capfence_base PUBLIC CAPFENCE_VERSION="${PROJECT_VERSION}")
target_link_libraries(capfence_base PUBLIC fmt::fmt tl::expected)
if(CAPFENCE_SANITIZE)
  target_sources(capfence_base INTERFACE ${PROJECT_SOURCE_DIR}/tests/sanitizers.cc)
endif()

add_library(capfence_problem STATIC problem.cc)
target_link_libraries(capfence_problem PUBLIC capfence_base Boost::json)
