add_library(capfence_launch STATIC inheritance.cc launch.cc secrets.cc supervisor.cc user.cc)
target_link_libraries(capfence_launch PUBLIC capfence_client PRIVATE capfence_entry)
