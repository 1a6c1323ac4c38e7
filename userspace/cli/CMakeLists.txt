add_library(capfence_cli STATIC
  flags/amounts.cc
  parser.cc
  commands/audit.cc
  commands/cap.cc
  output/cap_views.cc
  output/diff_view.cc
  flags/env.cc
  commands/fleet.cc
  grammar.cc
  commands/status.cc
  ../launch/launch.cc
  ../launch/network.cc
  output/report.cc
  commands/policy.cc
  policy_imports.cc
  output/progress.cc
  commands/sandbox.cc
  flags/scopes.cc
  output/screen.cc
  output/table.cc
  ../launch/user.cc
  commands/guest.cc
  commands/why.cc)
target_sources(capfence_cli PRIVATE profile_recorder.cc profile.cc ../launch/supervisor.cc)
target_link_libraries(capfence_cli PUBLIC capfence_client capfence_policy
                                   PRIVATE capfence_entry capfence_kernel CLI11::CLI11)

target_link_libraries(capfence_cli PRIVATE capfence_records capfence_wire)

add_executable(capfence main.cc)
target_link_libraries(capfence PRIVATE capfence_cli)
install(TARGETS capfence)
