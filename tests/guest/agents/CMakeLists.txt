target_sources(guest_test PRIVATE advice_test.cc api_test.cc children_test.cc sharing_test.cc)
