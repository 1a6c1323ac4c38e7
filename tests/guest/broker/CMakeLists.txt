target_sources(guest_test PRIVATE
  clients_test.cc jailer_test.cc private_net_test.cc proxy_test.cc vsock_test.cc)
set_source_files_properties(clients_test.cc TARGET_DIRECTORY guest_test PROPERTIES
  COMPILE_DEFINITIONS CAPFENCE_SITE_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/site.py")
