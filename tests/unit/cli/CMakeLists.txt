capfence_unit_test(cli SOURCES arguments_test.cc client_test.cc text_test.cc)
