add_library(capfence_launch STATIC
  container_paths.cc env_file.cc
  home.cc inheritance.cc launch.cc network.cc publish.cc relay.cc secrets.cc supervisor.cc user.cc)
target_link_libraries(capfence_launch PUBLIC capfence_client PRIVATE capfence_entry Threads::Threads)
