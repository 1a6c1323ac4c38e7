add_subdirectory(manual)

add_executable(capfence-openapi openapi.cc)
target_link_libraries(capfence-openapi PRIVATE capfence_api)
add_custom_command(OUTPUT openapi.json COMMAND capfence-openapi >openapi.json DEPENDS capfence-openapi)
add_custom_target(openapi ALL DEPENDS openapi.json)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/openapi.json DESTINATION ${CMAKE_INSTALL_DOCDIR}/docs OPTIONAL)

install(FILES capfenced.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
add_custom_command(OUTPUT changelog.gz
  COMMAND gzip -9n <${CMAKE_CURRENT_SOURCE_DIR}/debian/changelog >changelog.gz
  DEPENDS debian/changelog)
add_custom_target(changelog ALL DEPENDS changelog.gz)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/changelog.gz TYPE DOC OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES alerts.yml DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(DIRECTORY kubernetes DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "capfence <capfence@example.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sandboxes whose capabilities the kernel enforces")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"capfence confines agents and other untrusted processes with BPF-LSM. A sandbox
holds capabilities that can be delegated and revoked, under a numbered policy
that can change while it runs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers (>= 1.64), passwd")
# The broker checks a server against these before it sends a secret.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, bpftool, crun | runc")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
# Whatever the umask of whoever builds it.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
include(CPack)
