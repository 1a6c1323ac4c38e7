add_executable(demo-actor actor.cc)
target_link_libraries(demo-actor PRIVATE capfence_base PkgConfig::libseccomp)
