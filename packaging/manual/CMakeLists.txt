# The man pages and the completion are made from what the programs themselves parse.
add_executable(capfence-manual completion.cc main.cc man_page.cc)
target_link_libraries(capfence-manual PRIVATE capfence_cli)
target_compile_options(capfence-manual PRIVATE -O0 -U_FORTIFY_SOURCE)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_command(OUTPUT capfence.1.gz capfenced.8.gz capfence-runtime.8.gz capfence.bash
  COMMAND capfence-manual man ${here}/capfence.1.in >capfence.1
  COMMAND capfence-manual bash ${here}/capfence.bash.in >capfence.bash
  COMMAND capfenced --help >capfenced.help
  COMMAND capfence-manual help ${here}/capfenced.8.in <capfenced.help >capfenced.8
  COMMAND gzip -9nf capfence.1 capfenced.8
  COMMAND gzip -9n <${here}/capfence-runtime.8 >capfence-runtime.8.gz
  DEPENDS capfence-manual capfenced capfence.1.in capfenced.8.in capfence-runtime.8 capfence.bash.in)
add_custom_target(manuals ALL DEPENDS capfence.1.gz capfenced.8.gz capfence.bash)

# Optional, so that a build of the two programs alone can be installed.
set(made ${CMAKE_CURRENT_BINARY_DIR})
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${made}/capfence.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 OPTIONAL)
install(FILES ${made}/capfenced.8.gz ${made}/capfence-runtime.8.gz
        DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 OPTIONAL)
install(FILES ${made}/capfence.bash DESTINATION ${completions} RENAME capfence OPTIONAL)
install(FILES capfenced.bash DESTINATION ${completions} RENAME capfenced)
