find_package(benchmark REQUIRED)
pkg_check_modules(libmacaroons REQUIRED IMPORTED_TARGET libmacaroons)

add_library(bench_api STATIC api.cc)
target_link_libraries(bench_api PUBLIC guest_harness)

add_executable(capfence-bench broker.cc churn.cc containers.cc fleet.cc holdups.cc incident.cc main.cc
  systems.cc taps.cc tasks.cc
  ../guest/containers/bundle.cc ../guest/harness/puppet.cc
  peers/footprint.cc peers/kernel.cc peers/load.cc peers/probes.cc peers/rivals.cc)
target_link_libraries(capfence-bench PRIVATE bench_api broker_peer capfence_fleet
                                             PkgConfig::libseccomp)
use_test_headers(capfence-bench)

add_executable(capfenced_hookless peers/hookless.cc)
target_link_libraries(capfenced_hookless PRIVATE capfence_daemon PkgConfig::libbpf)
target_link_options(capfenced_hookless PRIVATE
  LINKER:--allow-multiple-definition
  LINKER:--wrap=bpf_object__load,--wrap=bpf_obj_pin,--wrap=bpf_prog_test_run_opts)

add_executable(capfence-bench-native peers/commits.cc peers/tokens.cc)
target_link_libraries(capfence-bench-native PRIVATE
  bench_api capfence_store benchmark::benchmark_main PkgConfig::libmacaroons)
set_source_files_properties(peers/probes.cc peers/tokens.cc PROPERTIES
  COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(capfence-bench-native capfenced_hookless)
add_dependencies(capfence-bench capfenced_hookless)

add_test(NAME bench.report COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/report_test.py)
add_test(NAME bench.incident CONFIGURATIONS Long
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench incident --sandboxes 80 --delegations 300)
add_test(NAME bench.churn CONFIGURATIONS Long
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench churn --sandboxes 600)
add_test(NAME bench.peers CONFIGURATIONS Long
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench peers --quick --kernel 6.12)
add_test(NAME bench.holdups CONFIGURATIONS Long
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench holdups --sandboxes 500)
add_test(NAME bench.fleet CONFIGURATIONS Long
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench fleet --hosts 4 --rounds 3)
add_test(NAME bench.broker CONFIGURATIONS Long COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench broker)
add_test(NAME bench.taps CONFIGURATIONS Long COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench taps --check)
add_test(NAME bench.containers CONFIGURATIONS Long
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench containers)
set_tests_properties(bench.broker bench.incident bench.churn bench.fleet bench.holdups bench.peers
                     bench.taps bench.containers PROPERTIES
  LABELS guest RESOURCE_LOCK build TIMEOUT 600 COST 600
  ENVIRONMENT "CAPFENCE_BUILD_DIR=${PROJECT_BINARY_DIR};CAPFENCE_SKIP_SETUP=1")
set_tests_properties(bench.containers PROPERTIES TIMEOUT 1800)
