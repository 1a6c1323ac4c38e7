find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Tests gain nothing from optimisation, and compile in half the time without it.
add_compile_options(-O0 -U_FORTIFY_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(CAPFENCE_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

# A test program's files in one folder are compiled as one. A file whose private names clash with
# another's sets SKIP_UNITY_BUILD_INCLUSION. The libraries here are compiled file by file. All share
# a precompiled header.
set(unity ${CMAKE_UNITY_BUILD})
set(CMAKE_UNITY_BUILD OFF)
add_library(test_headers OBJECT headers.cc)
target_link_libraries(test_headers PUBLIC capfence_base Boost::headers GTest::gmock)
target_precompile_headers(test_headers PRIVATE
  <gmock/gmock.h> <gtest/gtest.h> <boost/json.hpp> <fmt/format.h> <tl/expected.hpp> <algorithm>
  <chrono> <filesystem> <fstream> <random> <thread> <unordered_map> <unordered_set>)

function(use_test_headers target)
  target_precompile_headers(${target} REUSE_FROM test_headers)
  # A header that was precompiled for a library can't be used with -fPIE.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()

add_test(NAME alerts COMMAND ${PROJECT_SOURCE_DIR}/scripts/lib/with-tools promtool test rules
                             ${CMAKE_CURRENT_SOURCE_DIR}/alerts.yml)

add_subdirectory(docs)
add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(model)
add_subdirectory(guest)
add_subdirectory(package)
add_subdirectory(bench EXCLUDE_FROM_ALL)  # scripts/bench builds what it runs.
