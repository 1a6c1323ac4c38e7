add_library(capfence_certificates STATIC authority.cc java_store.cc)
target_link_libraries(capfence_certificates PUBLIC capfence_base OpenSSL::Crypto)
