add_library(capfence_cli STATIC
  command.cc parser.cc
  agents/hook.cc agents/mcp.cc agents/mcp_tools.cc agents/setup.cc
  commands/audit.cc commands/cap.cc commands/check.cc commands/fleet.cc commands/grant.cc
  commands/guest.cc commands/key.cc commands/policy.cc commands/profile.cc commands/request.cc
  commands/run.cc commands/sandbox.cc commands/secret.cc commands/status.cc commands/why.cc
  flags/env.cc flags/grants.cc flags/launch.cc flags/paths.cc flags/scopes.cc flags/secret_value.cc
  output/cap_views.cc output/progress.cc output/report.cc output/request_views.cc output/screen.cc
  output/table.cc
  profiles/apply.cc profiles/built_in.cc profiles/learn.cc profiles/project.cc
  profiles/project_text.cc profiles/review.cc)
target_link_libraries(capfence_cli PUBLIC capfence_launch capfence_policy
  PRIVATE capfence_files capfence_kernel capfence_problem capfence_records)

add_executable(capfence main.cc)
target_link_libraries(capfence PRIVATE capfence_cli)
install(TARGETS capfence)
