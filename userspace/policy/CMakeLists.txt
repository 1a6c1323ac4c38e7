add_library(capfence_policy STATIC
  ceiling_reader.cc class.cc destination.cc diff.cc document.cc filter.cc host_algebra.cc
  host_text.cc imports.cc nesting.cc net_algebra.cc
  net_text.cc object.cc parser.cc path_text.cc place_algebra.cc policy.cc reader.cc scope.cc
  scope_set.cc seccomp_import.cc seccomp_profile.cc slice_set.cc spelling.cc syscall_list.cc
  syscall_table.cc syscalls.cc vmm_profiles.cc)
target_link_libraries(capfence_policy PUBLIC capfence_base
                                      PRIVATE PkgConfig::libseccomp capfence_json)
target_include_directories(capfence_policy SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
