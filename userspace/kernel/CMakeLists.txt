add_library(capfence_entry STATIC entry.cc)
target_link_libraries(capfence_entry PUBLIC capfence_base)

add_library(capfence_kernel STATIC
  restrict.cc callers.cc cgroups.cc denials.cc doctor.cc grace.cc guard.cc host_log.cc inspector.cc
  interrupt.cc kernel_btf.cc kernel_checks.cc leftovers.cc manifest.cc map_layout.cc map_upgrade.cc
  mapping.cc maps.cc mirror.cc mounts.cc pins.cc probe.cc programs.cc reclaim.cc recovery.cc
  rule_pages.cc rule_table.cc sequences.cc tasks.cc verifier_log.cc)
target_link_libraries(capfence_kernel PUBLIC capfence_entry capfence_graph
                                      PRIVATE capfence_skeleton Threads::Threads)
