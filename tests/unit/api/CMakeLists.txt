capfence_unit_test(api SOURCES router_test.cc LIBRARIES native_host)
