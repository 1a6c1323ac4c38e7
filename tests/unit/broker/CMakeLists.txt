add_library(broker_peer STATIC peer.cc)
target_link_libraries(broker_peer PUBLIC capfence_broker GTest::gmock ZLIB::ZLIB)
use_test_headers(broker_peer)

add_library(broker_rig OBJECT rig.cc)
target_link_libraries(broker_rig PUBLIC broker_peer capfence_broker_answers checkpoints native_host)
target_link_options(broker_rig PUBLIC LINKER:--wrap=getaddrinfo)
use_test_headers(broker_rig)

capfence_unit_test(broker
  SOURCES addresses_test.cc http2_test.cc limits_test.cc names_test.cc proxy_test.cc
          secrets_test.cc wire_test.cc
  LIBRARIES broker_rig checkpoints)

# GCC 12 miscompiles some coroutines, so the cases also run against the broker as it is released.
# Only such a build shows how much memory that takes.
if(NOT CAPFENCE_SANITIZE)
  add_executable(broker_memory_test memory_test.cc)
  target_link_libraries(broker_memory_test PRIVATE broker_rig checkpoints GTest::gmock_main)
  use_test_headers(broker_memory_test)
  set_target_properties(broker_test broker_memory_test PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME broker COMMAND broker_test)
  add_test(NAME broker.memory COMMAND broker_memory_test)
  add_test(NAME broker.memory.long CONFIGURATIONS Long COMMAND broker_memory_test)
  set_tests_properties(broker.memory.long PROPERTIES ENVIRONMENT CAPFENCE_LONG=1)
endif()
