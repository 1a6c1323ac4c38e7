add_library(capfence_controller STATIC
  denials/advice.cc host/base_profile.cc services/connections.cc denials/check.cc controller.cc denials/feed.cc services/fleet.cc denials/folds.cc
  host/git_files.cc housekeeping.cc journal.cc host/launch_tracker.cc host/process_watcher.cc host/networks.cc host/own_addresses.cc
  host/protected_paths.cc denials/recent.cc reporter.cc host/scratch.cc startup.cc host/sweeper.cc services/restrictions.cc
  host/same_files.cc)
target_link_libraries(capfence_controller PUBLIC capfence_kernel capfence_store
                                          PRIVATE spdlog::spdlog_header_only)
