add_library(capfence_files STATIC credentials.cc git_files.cc protected_paths.cc)
target_link_libraries(capfence_files PUBLIC capfence_policy)
