add_library(capfence_metrics STATIC metrics.cc)
target_link_libraries(capfence_metrics PUBLIC capfence_controller PRIVATE prometheus-cpp::core)
