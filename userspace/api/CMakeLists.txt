add_library(capfence_api STATIC
  routes/audit.cc routes/capabilities.cc routes/status.cc routes/policy.cc fields.cc routes/fleet.cc
  openapi.cc rate_limiter.cc connection_table.cc router.cc routes/sandboxes.cc server.cc urgent.cc
  views.cc)
target_link_libraries(capfence_api PUBLIC capfence_audit capfence_fleet capfence_metrics
                                          Boost::headers Threads::Threads
                                   PRIVATE spdlog::spdlog_header_only)
set_source_files_properties(openapi.cc PROPERTIES OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/docs/openapi.json
  COMPILE_DEFINITIONS CAPFENCE_OPENAPI_FILE="${PROJECT_SOURCE_DIR}/docs/openapi.json")
