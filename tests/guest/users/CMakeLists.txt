target_sources(guest_test PRIVATE
  everyday_test.cc nested_test.cc ports_test.cc projects_test.cc requests_test.cc users_test.cc)
