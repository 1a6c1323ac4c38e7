add_library(capfence_store STATIC database.cc facts.cc high_water.cc reserve.cc rows.cc schema.cc secrets_key.cc store.cc)
target_link_libraries(capfence_store PUBLIC capfence_graph PRIVATE SQLite::SQLite3)
