capfence_unit_test(store SOURCES store_test.cc)
