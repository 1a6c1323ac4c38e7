capfence_unit_test(base SOURCES base_test.cc)
