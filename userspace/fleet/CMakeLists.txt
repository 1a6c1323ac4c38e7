add_library(capfence_fleet STATIC
  applier.cc channel.cc context.cc delegations.cc etcd.cc etcd_link.cc fleet.cc hosts.cc journal.cc
  lease.cc ledger.cc outbox.cc peers.cc policy_text.cc records.cc replica.cc revocations.cc rolls.cc
  session.cc shared_log_append.cc shared_log_read.cc signer.cc snapshot_uploader.cc waiter.cc)
target_link_libraries(capfence_fleet PUBLIC capfence_controller capfence_metrics capfence_protocol
                                     PRIVATE OpenSSL::SSL spdlog::spdlog_header_only)
