add_library(capfence_controller STATIC base_profile.cc check.cc controller.cc scratch.cc denial_feed.cc housekeeping.cc lifetimes.cc
                                       startup.cc)
target_link_libraries(capfence_controller PUBLIC capfence_kernel capfence_store
                                          PRIVATE spdlog::spdlog)
