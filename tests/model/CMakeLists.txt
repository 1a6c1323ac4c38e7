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

add_model_test(lease --model lease)
add_model_test(lease.memory --model lease -DREMEMBERS=1 -DLEASE=2)

function(add_lease_fault fault)
  string(TOLOWER ${fault} name)
  add_model_test(lease.fault.${name} --model lease --violates no_use_after_revoke
                 -D${fault} ${ARGN})
endfunction()

foreach(fault FROM_REPLY EXTEND_FIRST FENCE_FIRST DAEMON_LEASE SLOW_CLOCK CLAIM_EARLY OLD_LAPSE)
  add_lease_fault(${fault})
endforeach()
add_lease_fault(REMEMBER_LONGER -DREMEMBERS=1 -DLEASE=1)

foreach(goal BY_LAPSE BY_ACK RECOVERY DEATH)
  string(TOLOWER ${goal} name)
  add_model_test(lease.reach.${name} --model lease --violates goal_is_unreached
                 -DREACH=${goal} -DREMEMBERS=1 -DLEASE=1)
endforeach()
