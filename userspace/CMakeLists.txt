# The daemon finds its broker from its own folder, in the build tree as in an installed one.
file(RELATIVE_PATH broker_dir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/capfence)

# In order of dependency: a folder links only to those above it.
add_subdirectory(base)
add_subdirectory(protocol)
add_subdirectory(certificates)
add_subdirectory(policy)
add_subdirectory(files)
add_subdirectory(graph)
add_subdirectory(store)
add_subdirectory(kernel)
add_subdirectory(controller)
add_subdirectory(audit)
add_subdirectory(metrics)
add_subdirectory(fleet)
add_subdirectory(api)
add_subdirectory(client)
add_subdirectory(launch)
add_subdirectory(broker)
add_subdirectory(daemon)
add_subdirectory(cli)

# GCC warns that TSan ignores Asio's memory fences. At worst that gives a false report.
if(CAPFENCE_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  foreach(target capfence_api capfence_broker capfence_broker_channel capfence_daemon capfence_fleet)
    target_compile_options(${target} PRIVATE -Wno-tsan)
  endforeach()
endif()
