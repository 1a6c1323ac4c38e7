capfence_unit_test(fleet SOURCES comeback_test.cc format_test.cc ledger_test.cc peers_test.cc
                                 policy_text_test.cc replica_test.cc witnesses_test.cc)
