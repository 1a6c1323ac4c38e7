add_library(capfence_entry STATIC entry.cc)
target_link_libraries(capfence_entry PUBLIC capfence_base)

add_library(capfence_kernel STATIC
  addresses.cc callers.cc cgroups.cc containers.cc denials.cc doctor.cc grace.cc host_log.cc host_setup.cc inspector.cc
  kernel_btf.cc manifest.cc map_layout.cc mapping.cc maps.cc mirror.cc mounts.cc netlink.cc pins.cc probe.cc
  programs.cc reclaim.cc recovery.cc restrict.cc rule_table.cc tap_programs.cc tasks.cc)
target_link_libraries(capfence_kernel PUBLIC capfence_entry capfence_graph Boost::headers
                                      PRIVATE capfence_skeleton PkgConfig::libmnl Threads::Threads)
