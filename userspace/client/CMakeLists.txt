add_library(capfence_client STATIC client.cc http.cc)
target_link_libraries(capfence_client PUBLIC capfence_base Boost::json)
