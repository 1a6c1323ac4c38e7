add_library(capfence_client STATIC call.cc http.cc object.cc v1_client.cc)
target_link_libraries(capfence_client PUBLIC capfence_protocol)

# The same objects for other programs, with only the public names exported.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(libcapfence SHARED $<TARGET_OBJECTS:capfence_client>)
set_target_properties(libcapfence PROPERTIES
  OUTPUT_NAME capfence EXPORT_NAME capfence VERSION 1.${PROJECT_VERSION}
  SOVERSION 1 LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_link_libraries(libcapfence PRIVATE $<BUILD_INTERFACE:capfence_base> $<BUILD_INTERFACE:capfence_json>)
target_link_options(libcapfence PRIVATE LINKER:--version-script=${exports})
target_compile_features(libcapfence INTERFACE cxx_std_17)
target_include_directories(libcapfence INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(capfence-config-version.cmake COMPATIBILITY AnyNewerVersion)
# Relative, so that `cmake --install --prefix` and a moved tree both work.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(capfence.pc.in capfence.pc @ONLY)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/capfence)
install(TARGETS libcapfence EXPORT capfence LIBRARY COMPONENT library NAMELINK_COMPONENT development)
install(EXPORT capfence FILE capfence-config.cmake NAMESPACE capfence:: DESTINATION ${package_dir}
        COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/capfence-config-version.cmake DESTINATION ${package_dir}
        COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/capfence.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/capfence/v1 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/capfence
        COMPONENT development FILES_MATCHING PATTERN *.h)
