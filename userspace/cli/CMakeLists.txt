add_library(capfence_cli STATIC
  command.cc parser.cc
  agents/hook.cc agents/mcp.cc agents/mcp_tools.cc agents/setup.cc
  commands/audit.cc commands/cap.cc commands/check.cc commands/fleet.cc commands/grant.cc
  commands/guest.cc commands/key.cc commands/policy.cc commands/profile.cc commands/request.cc
  commands/run.cc commands/sandbox.cc commands/secret.cc commands/status.cc commands/why.cc
  flags/env.cc flags/grants.cc flags/launch.cc flags/paths.cc flags/scopes.cc flags/secret_value.cc
  output/cap_views.cc output/progress.cc output/report.cc output/request_views.cc output/screen.cc
  output/table.cc
  profiles/apply.cc profiles/learn.cc profiles/project.cc
  profiles/project_text.cc profiles/review.cc)
target_link_libraries(capfence_cli PUBLIC capfence_launch capfence_policy
  PRIVATE capfence_files capfence_kernel capfence_problem capfence_records)

add_executable(capfence main.cc)
target_link_libraries(capfence PRIVATE capfence_cli)
install(TARGETS capfence)

# The same command for a container, whose image may have any C library or none. capfence-runtime
# mounts the host's libraries where this one looks: see launch/container_paths.h.
add_executable(capfence-inside main.cc)
target_link_libraries(capfence-inside PRIVATE capfence_cli)
target_link_options(capfence-inside PRIVATE
  LINKER:--dynamic-linker=/dev/capfence/lib/ld-linux-x86-64.so.2
  LINKER:--disable-new-dtags,-rpath,/dev/capfence/lib)
set_target_properties(capfence-inside PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${broker_dir})
install(TARGETS capfence-inside RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/capfence)
