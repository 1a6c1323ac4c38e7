target_sources(guest_test PRIVATE log_test.cc schema_test.cc sinks_test.cc)
target_link_libraries(guest_test PRIVATE capfence_audit)
set_source_files_properties(schema_test.cc TARGET_DIRECTORY guest_test PROPERTIES
  COMPILE_DEFINITIONS CAPFENCE_AUDIT_SCHEMA="${PROJECT_SOURCE_DIR}/docs/audit.schema.json")
