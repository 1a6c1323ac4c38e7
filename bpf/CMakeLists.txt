find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
find_program(BPF_STRIP NAMES llvm-strip-19 llvm-strip REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin /sbin REQUIRED)

list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE libbpf_includes)
if(CMAKE_COMPILE_WARNING_AS_ERROR)
  set(werror -Werror)
endif()

function(add_skeleton name source direct_reads)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
  set(skeleton ${CMAKE_CURRENT_BINARY_DIR}/${name}.skel.h)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -D__TARGET_ARCH_x86 -DCF_DIRECT_READS=${direct_reads}
            -fms-extensions -Wno-microsoft-anon-tag
            -O2 -g -Wall ${werror} -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
            -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include ${libbpf_includes}
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    COMMAND ${BPF_STRIP} --strip-debug ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    VERBATIM)
  add_custom_command(
    OUTPUT ${skeleton}
    COMMAND ${BPFTOOL} gen skeleton ${object} name ${name} > ${skeleton}.new
    COMMAND ${CMAKE_COMMAND} -E rename ${skeleton}.new ${skeleton}
    DEPENDS ${object}
    VERBATIM)
endfunction()

# kernel_read.h says why there are two of each.
add_skeleton(cf_direct capfence.bpf.c 1)
add_skeleton(cf_portable capfence.bpf.c 0)
add_skeleton(cf_taps_direct taps.bpf.c 1)
add_skeleton(cf_taps_portable taps.bpf.c 0)
add_custom_target(capfence_skeleton_header DEPENDS
  cf_direct.skel.h cf_portable.skel.h cf_taps_direct.skel.h cf_taps_portable.skel.h)
add_library(capfence_skeleton INTERFACE)
add_dependencies(capfence_skeleton capfence_skeleton_header)
target_include_directories(capfence_skeleton SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(capfence_skeleton INTERFACE PkgConfig::libbpf)
