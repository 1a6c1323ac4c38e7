capfence_unit_test(cli SOURCES amounts_test.cc arguments_test.cc client_test.cc environment_test.cc
                               inside.cc profile_test.cc project_test.cc secret_value_test.cc
                               text_test.cc views_test.cc)
target_link_options(cli_test PRIVATE LINKER:--wrap=connect)
