target_sources(guest_test PRIVATE
  changes_test.cc chaos_test.cc joining_test.cc lease_test.cc log_test.cc site.cc)
