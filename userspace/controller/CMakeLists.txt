add_library(capfence_controller STATIC
  bpf_kernel.cc cleanup.cc committer.cc controller.cc housekeeping.cc idempotency.cc journal.cc
  reporter.cc startup.cc store_queue.cc
  denials/advice.cc denials/advice_text.cc denials/check.cc denials/context.cc denials/feed.cc denials/folds.cc
  denials/recent.cc denials/special_files.cc
  host/authorities.cc host/base_profile.cc host/host_names.cc host/hosts_file.cc
  host/launch_tracker.cc host/networks.cc
  host/own_addresses.cc host/process_watcher.cc host/same_files.cc
  host/scratch.cc host/sweeper.cc
  services/capabilities.cc services/connections.cc services/containers.cc services/fleet.cc services/launches.cc
  services/policy.cc services/requests.cc services/restrictions.cc services/sandboxes.cc services/secrets.cc services/trees.cc)
target_link_libraries(capfence_controller PUBLIC capfence_files capfence_kernel capfence_store
                                          PRIVATE capfence_certificates spdlog::spdlog_header_only)
