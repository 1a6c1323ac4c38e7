add_library(checkpoints OBJECT checkpoints.cc)
target_link_libraries(checkpoints PUBLIC capfence_base)
capfence_unit_test(kernel SOURCES manifest_test.cc mirror_test.cc recount_test.cc
                          LIBRARIES checkpoints PkgConfig::libbpf)
