add_library(capfence_cli STATIC
  command.cc parser.cc profile.cc relay.cc
  commands/audit.cc commands/cap.cc commands/check.cc commands/fleet.cc commands/guest.cc
  commands/key.cc commands/policy.cc commands/run.cc commands/sandbox.cc commands/secret.cc commands/status.cc
  commands/why.cc
  flags/env.cc flags/grants.cc flags/scopes.cc flags/secret_value.cc
  output/cap_views.cc output/progress.cc output/report.cc output/screen.cc output/table.cc)
target_link_libraries(capfence_cli PUBLIC capfence_launch capfence_policy
                                   PRIVATE capfence_kernel capfence_problem capfence_records)

add_executable(capfence main.cc)
target_link_libraries(capfence PRIVATE capfence_cli)
install(TARGETS capfence)
