add_library(capfence_api STATIC
  audit_routes.cc capability_routes.cc daemon_routes.cc epoch_routes.cc fields.cc fleet_routes.cc
  openapi_routes.cc rate_limiter.cc connection_table.cc router.cc sandbox_routes.cc server.cc urgent.cc
  views.cc)
target_link_libraries(capfence_api PUBLIC capfence_audit capfence_fleet capfence_metrics
                                          Boost::headers Threads::Threads
                                   PRIVATE spdlog::spdlog_header_only)
set_source_files_properties(openapi_routes.cc PROPERTIES OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/docs/openapi.json
  COMPILE_DEFINITIONS CAPFENCE_OPENAPI_FILE="${PROJECT_SOURCE_DIR}/docs/openapi.json")
