target_sources(guest_test PRIVATE
  exclusions_test.cc launch_test.cc metadata_test.cc neighbours_test.cc nfs_test.cc
  open_uses_test.cc switches_test.cc trees_test.cc upkeep_test.cc)
