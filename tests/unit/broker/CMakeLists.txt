capfence_unit_test(broker SOURCES broker_test.cc limits_test.cc LIBRARIES capfence_kernel)
