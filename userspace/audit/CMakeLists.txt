# Reading, checking and wording records. The CLI links this, so it needs no sink.
add_library(capfence_records STATIC files.cc ocsf.cc reader.cc record.cc verify.cc wording.cc)
target_link_libraries(capfence_records PUBLIC capfence_base capfence_json PRIVATE capfence_graph)

add_library(capfence_audit STATIC forwarder.cc journald.cc linux_audit.cc log.cc)
target_link_libraries(capfence_audit
  PUBLIC capfence_graph capfence_problem capfence_records
  PRIVATE PkgConfig::libaudit PkgConfig::libsystemd spdlog::spdlog_header_only Threads::Threads)
