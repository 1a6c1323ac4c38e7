capfence_unit_test(fleet
  SOURCES changes_test.cc channel_test.cc durability_check_test.cc fake_etcd.cc fleet_host.cc
          format_test.cc joining_test.cc lapse_recovery_test.cc lease_test.cc ledger_test.cc log_test.cc
          peers_test.cc policy_text_test.cc replica_test.cc routes_test.cc simulation.cc site.cc
  LIBRARIES capfence_api native_host)
target_link_options(fleet_test PRIVATE
  LINKER:--wrap=clock_gettime,--wrap=RAND_bytes,--wrap=RAND_priv_bytes)  # See simulation.h.
