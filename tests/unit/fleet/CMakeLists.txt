capfence_unit_test(fleet SOURCES lapse_recovery_test.cc format_test.cc ledger_test.cc peers_test.cc
                                 policy_text_test.cc replica_test.cc durability_check_test.cc)
