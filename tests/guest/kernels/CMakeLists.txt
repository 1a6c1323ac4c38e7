target_sources(guest_test PRIVATE
  doctor_test.cc fuse_server.cc new_calls_test.cc)
