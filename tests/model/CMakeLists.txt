# The arguments are those of ./check. The lock keeps two large searches from adding up in memory.
function(add_model_test name)
  add_test(NAME model.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${ARGN})
  set_tests_properties(model.${name} PROPERTIES LABELS model RESOURCE_LOCK model TIMEOUT 300)
endfunction()

add_model_test(commits)
add_model_test(two_crashes -DCRASHES=2 -DFORGETS=0)

add_model_test(crash_after_forget -DCRASHES=1)

add_model_test(fault.hide_forgotten --violates recovery_changes_no_verdict
               -DCRASHES=1 -DHIDE_FORGOTTEN)
add_model_test(fault.no_fence --violates verdict_is_specified -DNO_FENCE)
add_model_test(fault.no_grace --violates entry_is_intact -DNO_GRACE)
add_model_test(fault.one_grace --violates entry_is_intact -DONE_GRACE)
add_model_test(fault.keep_half_staged --violates commit_is_whole
               -DCRASHES=1 -DFORGETS=0 -DKEEP_HALF_STAGED)
