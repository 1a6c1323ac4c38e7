# The Go program is static, so that it has Go's own resolver.
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/clients)
set(clients ${CMAKE_CURRENT_BINARY_DIR}/clients)
add_custom_command(OUTPUT ${clients}/get
  COMMAND javac -d ${clients} ${sources}/Get.java
  COMMAND ${CMAKE_COMMAND} -E copy ${sources}/get.py ${clients}
  COMMAND ${CMAKE_COMMAND} -E env CGO_ENABLED=0 GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache
          go build -o ${clients}/get ${sources}/get.go
  DEPENDS clients/Get.java clients/get.go clients/get.py
  VERBATIM)
add_custom_target(broker_clients DEPENDS ${clients}/get)
add_dependencies(guest_test broker_clients)

target_sources(guest_test PRIVATE
  clients_test.cc jailer_test.cc names_test.cc private_net_test.cc proxy_test.cc
  real_clients_test.cc secrets_test.cc vsock_test.cc)
set_source_files_properties(clients_test.cc real_clients_test.cc secrets_test.cc
  TARGET_DIRECTORY guest_test PROPERTIES COMPILE_DEFINITIONS
  "CAPFENCE_BROKER_TESTS=\"${CMAKE_CURRENT_SOURCE_DIR}\";CAPFENCE_BROKER_CLIENTS=\"${clients}\"")
