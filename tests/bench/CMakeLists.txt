set(harness ${PROJECT_SOURCE_DIR}/tests/guest/harness)
add_executable(capfence-bench api.cc churn.cc incident.cc main.cc systems.cc tasks.cc
  ${harness}/daemon.cc ${harness}/process.cc ${harness}/sockets.cc)
target_link_libraries(capfence-bench PRIVATE
  capfence_kernel Boost::json GTest::gmock PkgConfig::libbpf)
set_source_files_properties(${harness}/process.cc PROPERTIES
  COMPILE_DEFINITIONS CAPFENCE_PROGRAM_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_dependencies(capfence-bench capfence capfenced)

add_test(NAME bench.incident
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench incident --sandboxes 80 --delegations 300)
add_test(NAME bench.churn COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench churn --sandboxes 600)
set_tests_properties(bench.incident bench.churn PROPERTIES LABELS guest RUN_SERIAL ON TIMEOUT 300
  ENVIRONMENT "CAPFENCE_BUILD_DIR=${PROJECT_BINARY_DIR};CAPFENCE_SKIP_SETUP=1")
