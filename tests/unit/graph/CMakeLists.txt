capfence_unit_test(graph SOURCES graph_test.cc property_test.cc token_test.cc)
