add_library(capfence_controller STATIC
  advice.cc base_profile.cc brokerage.cc check.cc controller.cc denial_feed.cc federation.cc folds.cc
  git_files.cc housekeeping.cc journal.cc launches.cc lifetimes.cc networks.cc own_addresses.cc
  protected_paths.cc recent.cc reporter.cc scratch.cc startup.cc sweeper.cc urgent.cc
  same_files.cc)
target_link_libraries(capfence_controller PUBLIC capfence_kernel capfence_store
                                          PRIVATE spdlog::spdlog_header_only)
