capfence_unit_test(fleet SOURCES format_test.cc ledger_test.cc peers_test.cc replica_test.cc)
