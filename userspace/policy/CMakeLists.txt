add_library(capfence_policy STATIC
  built_in_profiles.cc container_rules.cc
  ceiling_reader.cc class.cc destination.cc diff.cc document.cc filter.cc host_algebra.cc
  host_text.cc http_text.cc imports.cc net_algebra.cc net_text.cc parser.cc path_text.cc place_algebra.cc
  policy.cc profile.cc reader.cc reason.cc scope.cc scope_index.cc scope_set.cc seccomp_profile.cc spelling.cc
  request_algebra.cc syscall_table.cc syscalls.cc toml.cc url_path.cc)
target_link_libraries(capfence_policy PUBLIC capfence_base
                                      PRIVATE PkgConfig::libseccomp capfence_json)
target_include_directories(capfence_policy SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_compile_definitions(capfence_policy PRIVATE TOML_HEADER_ONLY=0)
# As Debian builds it. A letter such as U+00E9 outside a string leads toml++ to code that it marks
# unreachable, which ends in the right error only when it is optimised.
set_source_files_properties(toml.cc PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
