add_library(capfence_fleet STATIC
  applier.cc channel.cc lapse_recovery.cc delegations.cc etcd.cc fleet.cc hosts.cc journal.cc ledger.cc
  outbox.cc metrics.cc peers.cc policy_text.cc records.cc lease.cc replica.cc revocations.cc
  rolls.cc signer.cc session.cc snapshot_uploader.cc durability_check.cc)
target_link_libraries(capfence_fleet PUBLIC capfence_controller capfence_json
                                     PRIVATE OpenSSL::SSL prometheus-cpp::core spdlog::spdlog_header_only)
