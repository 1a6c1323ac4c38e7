target_sources(guest_test PRIVATE
  annotations_test.cc bundle.cc engines_test.cc guide_test.cc isolation_test.cc network_test.cc
  runtime_test.cc volumes_test.cc)
# The benchmark uses these too.
target_sources(guest_harness PRIVATE engines.cc image.cc)
add_dependencies(guest_harness capfence-runtime)
