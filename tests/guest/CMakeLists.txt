# The benchmarks use this part too.
add_library(guest_harness STATIC harness/daemon.cc harness/process.cc harness/sockets.cc)
target_link_libraries(guest_harness PUBLIC capfence_kernel Boost::json GTest::gmock PkgConfig::libbpf)
add_dependencies(guest_harness capfence capfenced)

add_executable(guest_test
  harness/fixture.cc harness/puppet.cc
  bind_test.cc cli_test.cc connect_test.cc daemon_test.cc epochs_test.cc tasks_test.cc
  verdict_test.cc isolation_test.cc programs_test.cc unix_test.cc)
target_sources(guest_test PRIVATE
  files/churn_test.cc files/differential_test.cc files/memory_test.cc files/moves_test.cc
  files/open_files_test.cc files/paths_test.cc files/side_doors_test.cc files/tree.cc)
target_sources(guest_test PRIVATE races/commits_test.cc races/hitless_test.cc races/model.cc)
target_link_libraries(guest_test PRIVATE guest_harness)
set_source_files_properties(harness/process.cc PROPERTIES
  COMPILE_DEFINITIONS CAPFENCE_PROGRAM_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_subdirectory(agents)
add_subdirectory(audit)
add_subdirectory(broker)
add_subdirectory(faults)
add_subdirectory(fleet)
add_subdirectory(clients)

# Boots a guest with the options and the command that follow the time limit, in seconds. The guest
# gives up before ctest does, so that it can show its console.
function(capfence_guest_test name seconds)
  if(CAPFENCE_SANITIZE)
    math(EXPR seconds "${seconds} * 5")
  endif()
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/guest --timeout ${seconds}
                                --share ${PROJECT_BINARY_DIR} ${ARGN})
  math(EXPR timeout "${seconds} + 30")
  set_tests_properties(${name} PROPERTIES LABELS guest TIMEOUT ${timeout} COST ${seconds})
endfunction()

add_subdirectory(operators)

set(cases $<TARGET_FILE:guest_test>)
set(races Races.*:Tags.AForkStorm*:*Exec.*:Churn.ARenameStorm*)
# These start many daemons, which is slow under emulation, and ask nothing new of the hooks.
set(daemon Audit*:BrokerRestart.*:Downtime.*:After/Restart.*:Daemons.*:ImportedProfile.*:OpenApi.*)
capfence_guest_test(guest.6.1.faults 1500 --kernel 6.1 -- ${cases} --gtest_filter=Faults.*)
capfence_guest_test(guest.6.12.daemon 1200 --kernel 6.12 -- ${cases} --gtest_filter=${daemon})
capfence_guest_test(guest.6.1.fleet 1200 --kernel 6.1 -- ${cases} --gtest_filter=Fleet.*:FleetOverTls.*)
capfence_guest_test(guest.6.12.chaos 1200 --kernel 6.12 -- ${cases} --gtest_filter=FleetChaos.*)
# The cases in which capfence's programs use threads. TSan adds a thread to each forked child, which
# upsets those that count tasks or enter a child sandbox.
if(CAPFENCE_SANITIZE STREQUAL "thread")
  set(threads Audit* BrokerRestart.* Children.*Scratch* Launching.* PrivateNet.* Proxy* Revoke.*
              Vsock.* Faults.Silent* Faults.ARevokeGoes* Faults.AnUpgrade*)
  list(JOIN threads : threads)
  capfence_guest_test(guest.threads 900 --kernel 6.1 -- ${cases} --gtest_filter=${threads})
endif()
foreach(kernel 6.1 6.12)
  capfence_guest_test(guest.${kernel} 1400 --kernel ${kernel} -- ${cases}
                      --gtest_filter=-WithoutBpfLsm.*:Faults.*:Fleet*:${races}:${daemon})
  capfence_guest_test(guest.${kernel}.races 900 --kernel ${kernel} --cpus 2 -- ${cases}
                      --gtest_filter=${races})
  set_tests_properties(guest.${kernel}.races PROPERTIES RUN_SERIAL ON)
  add_test(NAME guest.${kernel}.faults.long CONFIGURATIONS Long
           COMMAND ${PROJECT_SOURCE_DIR}/scripts/guest --share ${PROJECT_BINARY_DIR} --kernel ${kernel}
                   -- env CAPFENCE_LONG=1 ${cases} --gtest_filter=Faults.*:${daemon})
  set_tests_properties(guest.${kernel}.faults.long PROPERTIES TIMEOUT 14400)
  capfence_guest_test(guest.${kernel}.without_bpf 120 --kernel ${kernel} --append lsm=landlock,yama
                      -- ${cases} --gtest_filter=WithoutBpfLsm.*)
endforeach()

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME install.clean COMMAND ${CMAKE_COMMAND} -E rm -rf ${prefix})
add_test(NAME install.copy COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
capfence_guest_test(install.run 120 -- env CAPFENCE_TEST_PREFIX=${prefix} $<TARGET_FILE:guest_test>
                    --gtest_filter=Launching.RunConfinesItsCommand)
set_tests_properties(install.clean install.copy PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(install.copy PROPERTIES DEPENDS install.clean)
set_tests_properties(install.run PROPERTIES FIXTURES_REQUIRED installed)

add_test(NAME demo COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo)
add_test(NAME demo.microvm COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo microvm)
add_test(NAME demo.fleet COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo fleet)
set_tests_properties(demo demo.microvm demo.fleet
  PROPERTIES LABELS guest RESOURCE_LOCK build TIMEOUT 960
  ENVIRONMENT "CAPFENCE_BUILD_DIR=${PROJECT_BINARY_DIR};CAPFENCE_SKIP_SETUP=1")
