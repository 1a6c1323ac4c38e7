# Built with clang and -DCAPFENCE_FUZZ=ON, which scripts/fuzz does. Other builds only list the
# sources, so that clang-tidy knows how to read them.
foreach(subject dns first_bytes hosts http1 http2 policy record reply request scope token)
  if(CAPFENCE_FUZZ)
    add_executable(fuzz_${subject} ${subject}.cc)
    target_link_options(fuzz_${subject} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${subject} OBJECT EXCLUDE_FROM_ALL ${subject}.cc)
  endif()
  target_link_libraries(fuzz_${subject} PRIVATE capfence_api capfence_broker_channel)
endforeach()

if(NOT CAPFENCE_FUZZ AND NOT CAPFENCE_SANITIZE)
  # It needs a build of its own, which takes minutes.
  add_test(NAME fuzz CONFIGURATIONS Long COMMAND ${PROJECT_SOURCE_DIR}/scripts/fuzz)
  set_tests_properties(fuzz PROPERTIES LABELS fuzz COST 1000 TIMEOUT 1800
    ENVIRONMENT "CAPFENCE_BUILD_DIR=${PROJECT_BINARY_DIR};CAPFENCE_SKIP_SETUP=1;CMAKE_BUILD_PARALLEL_LEVEL=1")
endif()
