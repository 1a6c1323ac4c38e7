capfence_unit_test(runtime SOURCES runtime_test.cc)
