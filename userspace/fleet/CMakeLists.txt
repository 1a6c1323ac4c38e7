add_library(capfence_fleet STATIC
  applier.cc channel.cc comeback.cc delegations.cc etcd.cc fleet.cc hosts.cc journal.cc ledger.cc
  letters.cc metrics.cc peers.cc policy_text.cc records.cc renewal.cc replica.cc revocations.cc
  rolls.cc seal.cc session.cc snapshots.cc witnesses.cc)
target_link_libraries(capfence_fleet PUBLIC capfence_controller capfence_json
                                     PRIVATE OpenSSL::SSL prometheus-cpp::core spdlog::spdlog_header_only)
