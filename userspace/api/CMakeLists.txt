add_library(capfence_api STATIC
  connection_table.cc fields.cc grants.cc openapi.cc rate_limiter.cc route.cc router.cc server.cc urgent.cc
  views.cc
  routes/audit.cc routes/capabilities.cc routes/diff.cc routes/fleet.cc routes/keys.cc
  routes/launch.cc routes/policy.cc routes/requests.cc routes/sandboxes.cc routes/secrets.cc routes/status.cc routes/containers.cc routes/taps.cc routes/vsock.cc)
target_link_libraries(capfence_api PUBLIC capfence_audit capfence_fleet capfence_metrics
                                          capfence_protocol Threads::Threads
                                   PRIVATE spdlog::spdlog_header_only)
