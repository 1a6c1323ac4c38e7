add_library(capfence_launch STATIC descriptors.cc environment.cc launch.cc network.cc supervisor.cc user.cc)
target_link_libraries(capfence_launch PUBLIC capfence_client PRIVATE capfence_entry)
