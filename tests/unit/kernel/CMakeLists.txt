capfence_unit_test(kernel SOURCES manifest_test.cc recount_test.cc LIBRARIES PkgConfig::libbpf)
