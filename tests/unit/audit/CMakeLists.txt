capfence_unit_test(audit SOURCES log_test.cc)
