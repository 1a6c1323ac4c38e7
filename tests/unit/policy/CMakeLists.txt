capfence_unit_test(policy SOURCES algebra_test.cc filter_test.cc http_test.cc import_test.cc policy_test.cc
                                  scope_test.cc verdict_test.cc
                          LIBRARIES capfence_json PkgConfig::libseccomp)
set_source_files_properties(scope_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
