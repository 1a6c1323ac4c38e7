find_program(BPF_CLANG NAMES clang-19 REQUIRED)
find_program(BPF_STRIP NAMES llvm-strip-19 REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin /sbin REQUIRED)

set(object ${CMAKE_CURRENT_BINARY_DIR}/capfence.bpf.o)
set(skeleton ${CMAKE_CURRENT_BINARY_DIR}/capfence.skel.h)
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE libbpf_includes)

add_custom_command(
  OUTPUT ${object}
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -D__TARGET_ARCH_x86 -O2 -g -Wall -Werror
          -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -I${PROJECT_SOURCE_DIR}/include
          ${libbpf_includes} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/capfence.bpf.c -o ${object}
  COMMAND ${BPF_STRIP} --strip-debug ${object}
  DEPENDS capfence.bpf.c
  DEPFILE ${object}.d
  VERBATIM)

# The name prefixes the map of constants: cf_const.rodata.
add_custom_command(
  OUTPUT ${skeleton}
  COMMAND ${BPFTOOL} gen skeleton ${object} name cf_const > ${skeleton}.new
  COMMAND ${CMAKE_COMMAND} -E rename ${skeleton}.new ${skeleton}
  DEPENDS ${object}
  VERBATIM)

add_custom_target(capfence_skeleton_header DEPENDS ${skeleton})
add_library(capfence_skeleton INTERFACE)
add_dependencies(capfence_skeleton capfence_skeleton_header)
target_include_directories(capfence_skeleton SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(capfence_skeleton INTERFACE PkgConfig::libbpf)
