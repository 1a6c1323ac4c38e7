add_library(capfence_controller STATIC
  advice.cc base_profile.cc brokerage.cc check.cc controller.cc denial_feed.cc federation.cc
  housekeeping.cc lifetimes.cc networks.cc recent.cc reporter.cc scratch.cc startup.cc views.cc)
target_link_libraries(capfence_controller PUBLIC capfence_kernel capfence_store
                                          PRIVATE spdlog::spdlog_header_only)
