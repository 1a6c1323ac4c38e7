capfence_unit_test(policy SOURCES algebra_test.cc filter_test.cc http_test.cc import_test.cc policy_test.cc
                                  scope_test.cc verdict_test.cc
                          LIBRARIES capfence_json PkgConfig::libseccomp)
