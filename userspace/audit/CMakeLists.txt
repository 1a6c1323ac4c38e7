add_library(capfence_audit STATIC log.cc)
target_link_libraries(capfence_audit PUBLIC capfence_controller Boost::json PRIVATE spdlog::spdlog)
