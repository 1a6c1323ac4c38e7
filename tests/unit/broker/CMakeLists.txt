capfence_unit_test(broker
  SOURCES addresses_test.cc http2_test.cc limits_test.cc names_test.cc peer.cc proxy_test.cc rig.cc
          secrets_test.cc wire_test.cc
  LIBRARIES capfence_broker_answers checkpoints native_host ZLIB::ZLIB)
target_link_options(broker_test PRIVATE -Wl,--wrap=getaddrinfo)
