add_library(capfence_runtime STATIC
  amendments.cc command_line.cc commands.cc mounts.cc podman_image.cc record.cc settings.cc spec.cc)
target_link_libraries(capfence_runtime PUBLIC capfence_launch PRIVATE capfence_entry)
target_compile_definitions(capfence_runtime PRIVATE CAPFENCE_BROKER_DIR="${broker_dir}")

add_executable(capfence-runtime main.cc)
target_link_libraries(capfence-runtime PRIVATE capfence_runtime)
# An engine runs it seven times for a container, and loading these would be most of that work.
target_link_options(capfence-runtime PRIVATE -static-libstdc++ -static-libgcc)
add_dependencies(capfence-runtime capfence-inside)
install(TARGETS capfence-runtime)
