add_library(capfence_cli STATIC
  amounts.cc
  arguments.cc
  audit_commands.cc
  cap_commands.cc
  cap_views.cc
  diff_view.cc
  environment.cc
  fleet_commands.cc
  grammar.cc
  host_commands.cc
  launch.cc
  network.cc
  output.cc
  policy_commands.cc
  policy_imports.cc
  progress.cc
  sandbox_commands.cc
  scopes.cc
  screen.cc
  table.cc
  user.cc
  vm_commands.cc
  why.cc)
target_sources(capfence_cli PRIVATE learn.cc profile.cc supervisor.cc)
target_link_libraries(capfence_cli PUBLIC capfence_client capfence_policy
                                   PRIVATE capfence_entry capfence_kernel CLI11::CLI11)

target_link_libraries(capfence_cli PRIVATE capfence_records capfence_wire)

add_executable(capfence main.cc)
target_link_libraries(capfence PRIVATE capfence_cli)
install(TARGETS capfence)
