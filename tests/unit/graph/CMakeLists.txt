capfence_unit_test(graph SOURCES authorize_test.cc family_test.cc graph_test.cc imports_test.cc property_test.cc
                                 platforms_test.cc requests_test.cc token_test.cc users_test.cc)
set_source_files_properties(graph_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
