# The benchmarks use this part too.
add_library(guest_harness STATIC
  harness/account.cc harness/daemon.cc harness/process.cc harness/sockets.cc)
target_link_libraries(guest_harness PUBLIC capfence_kernel capfence_json GTest::gmock PkgConfig::libbpf)
use_test_headers(guest_harness)
add_dependencies(guest_harness capfence capfenced)

add_executable(guest_test
  harness/fixture.cc harness/puppet.cc
  bind_test.cc cli_test.cc connect_test.cc daemon_test.cc epochs_test.cc tasks_test.cc
  verdict_test.cc isolation_test.cc programs_test.cc unix_test.cc)
target_sources(guest_test PRIVATE
  files/churn_test.cc files/differential_test.cc files/memory_test.cc files/moves_test.cc
  files/open_files_test.cc files/paths_test.cc files/rare_calls_test.cc files/side_doors_test.cc
  files/tree.cc)
target_sources(guest_test PRIVATE races/commits_test.cc races/hitless_test.cc races/model.cc)
target_link_libraries(guest_test PRIVATE guest_harness)
use_test_headers(guest_test)
set_source_files_properties(harness/process.cc PROPERTIES
  COMPILE_DEFINITIONS CAPFENCE_PROGRAM_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_subdirectory(agents)
add_subdirectory(audit)
add_subdirectory(broker)
add_subdirectory(containers)
add_subdirectory(defaults)
add_subdirectory(faults)
add_subdirectory(fleet)
add_subdirectory(clients)
add_subdirectory(kernels)
add_subdirectory(taps)
add_subdirectory(users)
add_subdirectory(coding_agents)

set_target_properties(guest_test PROPERTIES UNITY_BUILD ${unity} UNITY_BUILD_MODE GROUP)
get_target_property(sources guest_test SOURCES)
foreach(source IN LISTS sources)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()
# It needs <linux/tcp.h>, which clashes with <netinet/tcp.h>.
set_source_files_properties(verdict_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Boots a guest with the options and the command that follow the time limit, in seconds. The guest
# gives up before ctest does, so that it can show its console. LONG keeps the test for -C Long.
function(capfence_guest_test name seconds)
  set(arguments ${ARGN})
  if(LONG IN_LIST arguments)
    list(REMOVE_ITEM arguments LONG)
    set(only CONFIGURATIONS Long)
  endif()
  if(CAPFENCE_SANITIZE)
    math(EXPR seconds "${seconds} * 5")
  endif()
  add_test(NAME ${name} ${only} COMMAND ${PROJECT_SOURCE_DIR}/scripts/guest --timeout ${seconds}
                                        --share ${PROJECT_BINARY_DIR} ${arguments})
  math(EXPR timeout "${seconds} + 30")
  set_tests_properties(${name} PROPERTIES LABELS guest TIMEOUT ${timeout} COST ${seconds})
endfunction()

add_subdirectory(operators)

set(cases $<TARGET_FILE:guest_test>)
set(own_boots WithoutBpfLsm.*:WithoutCx16.*:NpmAgents.*:Toolchains.*:ContainerGuide.*:Stock/*)
set(races Races.*:Tags.AForkStorm*:*Exec.*:Churn.ARenameStorm*)
# These start many daemons, which is slow under emulation, or test the CLI and the library. They ask
# nothing new of the hooks.
set(daemon Audit* BrokerRestart.* Downtime.* After/Restart.* Daemons.* ImportedProfile.* OpenApi.*
           Doctor.* PathCaches.* FirstRelease.* Upkeep.* Cli* Why.* Library.* Clients/*
           PolicyLosses.* ProxyClients.* RealClients.* Secrets.* UpstreamProxy.* WithoutTcpDiag.*
           Everyday.* Projects.* Requests.* SmallAgent.* TapRestart.* TapSecrets.*
           Annotations.* ContainerNetwork.*)
list(JOIN daemon : daemon)
# These are about what capfence does with the hooks, and differ little between kernels.
set(workloads Programs.* Differential/* Nfs.* Proxy.* WritableTrees.* Churn.* Sharing.* Launching.*
              Users.* Ports.* Learning.* Vsock.* Children.* Around/*/runc)
list(JOIN workloads : workloads)
# Slow cases that CI leaves out, by the start of their names. unit.fleet covers the fleet's too.
set(slow_fleet AChildExpires AnAnswerThat ARepeatedRequest AFilterOn AHostThatCannot AnyHostRevokes
               ADestroyWaits ARevokeOnACutOff KeysThatOutlive AnUpload WritingToEtcd AnOffer
               ARestore PuttingOldValues AHostJoins AHostThatMissed WhatEtcdFinds)
list(TRANSFORM slow_fleet PREPEND Fleet.)
# No unit test stands in for the others.
set(slow ${slow_fleet} Faults.ARecoveryThatIsKilled Faults.ARebootInTheMiddle
         Faults.AnOldHookThatIsHeld Downtime.AStoreWhoseMaps Downtime.WithoutItsPins
         Upkeep.WhatIsRemoved ProxyClients. RealClients.SoDoesAJvm After/Restart.*/TERM Daemons.
         WithoutTcpDiag. PathCaches. UpstreamProxy. AuditLog.FollowersCross)
list(TRANSFORM slow APPEND *)
list(JOIN slow : slow)
file(STRINGS kernels/hooks.txt hooks REGEX "^[A-Z]")
list(TRANSFORM hooks REPLACE " .*" "")
list(JOIN hooks : hooks)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/hooks.txt)

# Each kernel runs the suites that are named for it or for an earlier one.
set(absent_6.1 :SinceLinux*)
set(absent_6.12 :SinceLinux618.*:SinceLinux73.*)
set(absent_6.18 :SinceLinux73.*)

# The suites that start a daemon in most cases, or need both CPUs, take most of the time. CI runs
# them on one of the two kernels that it tests in full.
set(in_ci guest.6.1.faults guest.6.1.fleet guest.6.1.daemon guest.6.1.races guest.6.1.podman
          guest.newest.workloads)
foreach(kernel 6.1 newest)
  list(APPEND in_ci guest.${kernel} guest.${kernel}.without_bpf)
endforeach()

function(add_suite name seconds filter)
  if(NOT name IN_LIST in_ci)
    set(only LONG)
  endif()
  capfence_guest_test(${name} ${seconds} ${only} --kernel ${kernel} ${ARGN} -- ${cases}
                      --gtest_filter=${filter})
endfunction()

foreach(kernel 6.1 6.12 6.18 newest)
  add_suite(guest.${kernel} 1100
            -${own_boots}:Faults.*:Fleet*:${races}:${daemon}:${workloads}${absent_${kernel}})
  add_suite(guest.${kernel}.workloads 900 ${workloads}-${races})
  add_suite(guest.${kernel}.races 900 ${races} --cpus 2)
  set_tests_properties(guest.${kernel}.races PROPERTIES RUN_SERIAL ON)
  add_suite(guest.${kernel}.faults 1500 Faults.*-${slow})
  add_suite(guest.${kernel}.daemon 1200 ${daemon}-${slow})
  add_suite(guest.${kernel}.fleet 1200 Fleet.*:FleetOverTls.*-${slow})
  add_suite(guest.${kernel}.slow 1500 ${slow})
  add_suite(guest.${kernel}.podman 300 ContainerGuide.*)
  add_suite(guest.${kernel}.engines 1800 Stock/*)
  add_suite(guest.${kernel}.chaos 1200 FleetChaos.*)
  add_suite(guest.${kernel}.without_bpf 120 WithoutBpfLsm.* --append lsm=landlock,yama)
  capfence_guest_test(guest.${kernel}.faults.long 14400 LONG --kernel ${kernel} --
                      env CAPFENCE_LONG=1 ${cases} --gtest_filter=Faults.*:${daemon})
endforeach()
foreach(kernel 6.12 6.18)
  capfence_guest_test(guest.${kernel}.hooks 300 --kernel ${kernel} -- ${cases}
                      --gtest_filter=${hooks}:SinceLinux*-${absent_${kernel}})
endforeach()
capfence_guest_test(guest.newest.restarts 600 LONG -- ${cases}
                    --gtest_filter=Faults.AnUpgrade*:Faults.EachMap*:Doctor.AVerifier*)
capfence_guest_test(guest.newest.without_cx16 120 LONG --append clearcpuid=cx16 -- ${cases}
                    --gtest_filter=WithoutCx16.*)

# The cases in which capfence's programs use threads. TSan adds a thread to each forked child, which
# upsets those that count tasks or enter a child sandbox.
if(CAPFENCE_SANITIZE STREQUAL "thread")
  set(threads Audit* BrokerRestart.* Children.*Scratch* Launching.* PrivateNet.* Proxy* Revoke.*
              Vsock.* Faults.Silent* Faults.ARevokeGoes* Faults.AnUpgrade*)
  list(JOIN threads : threads)
  capfence_guest_test(guest.threads 900 --kernel 6.1 -- ${cases} --gtest_filter=${threads})
endif()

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
foreach(demo fleet vsock)
  add_test(NAME demo.${demo} CONFIGURATIONS Long COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo ${demo})
endforeach()
set_tests_properties(demo demo.microvm demo.fleet demo.vsock
  PROPERTIES LABELS guest RESOURCE_LOCK build TIMEOUT 960 COST 960
  ENVIRONMENT "CAPFENCE_BUILD_DIR=${PROJECT_BINARY_DIR};CAPFENCE_SKIP_SETUP=1")
