target_sources(guest_test PRIVATE seccomp_profile_test.cc)

capfence_guest_test(docs.commands 300 -- ${CMAKE_CURRENT_SOURCE_DIR}/manual-pages
                    ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
