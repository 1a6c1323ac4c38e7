capfence_unit_test(cli SOURCES arguments_test.cc client_test.cc inside.cc text_test.cc views_test.cc)
target_link_options(cli_test PRIVATE LINKER:--wrap=connect)
target_sources(cli_test PRIVATE profile_test.cc)
