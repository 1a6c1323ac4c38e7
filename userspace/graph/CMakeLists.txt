add_library(capfence_graph STATIC authorize.cc containers.cc crypto.cc delegation.cc epochs.cc family.cc grants.cc graph.cc
                                  imports.cc model.cc restriction.cc rolls.cc sandboxes.cc effective_policy.cc taps.cc token.cc
                                  grant_set.cc requests.cc users.cc held_secrets.cc secrets.cc vault.cc verdict.cc)
target_link_libraries(capfence_graph PUBLIC capfence_policy PRIVATE OpenSSL::Crypto Boost::headers)
