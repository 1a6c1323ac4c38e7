add_library(capfence_fleet STATIC
  applier.cc channel.cc context.cc delegations.cc etcd.cc etcd_link.cc fleet.cc hosts.cc journal.cc
  lease.cc ledger.cc log_appender.cc log_follower.cc member_keys.cc metrics.cc outbox.cc peers.cc
  policy_text.cc proposals.cc records.cc replica.cc revocations.cc rolls.cc session.cc signer.cc
  snapshot_uploader.cc waiter.cc)
target_link_libraries(capfence_fleet PUBLIC capfence_controller capfence_json
                                     PRIVATE OpenSSL::SSL prometheus-cpp::core spdlog::spdlog_header_only)
