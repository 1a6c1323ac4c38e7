capfence_unit_test(audit SOURCES forms_test.cc forwarder_test.cc log_test.cc rotation_test.cc
                                 verify_test.cc)
target_compile_definitions(audit_test PRIVATE
  CAPFENCE_AUDIT_SCHEMA="${PROJECT_SOURCE_DIR}/docs/audit.schema.json")
