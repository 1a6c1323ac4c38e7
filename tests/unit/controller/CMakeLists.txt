add_library(native_host STATIC native_host.cc)
target_link_libraries(native_host PUBLIC capfence_audit capfence_metrics GTest::gmock)
use_test_headers(native_host)
capfence_unit_test(controller SOURCES advice_test.cc committer_test.cc host_names_test.cc
                                      secrets_test.cc services_test.cc
                              LIBRARIES capfence_broker_answers checkpoints native_host)
