target_sources(guest_test PRIVATE bindings_test.cc flows_test.cc frames_test.cc secrets_test.cc vm.cc)
