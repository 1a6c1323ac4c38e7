cmake_minimum_required(VERSION 3.25)
# At -O3, GCC 12 warns of faults in the standard library that are not there.
set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "Flags of the Release build type")
project(capfence VERSION 0.2.0 LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "capfence needs x86-64: its hooks rely on that memory order and syscall table")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(BUILD_TESTING "Build the tests" ON)
option(CAPFENCE_FUZZ "Build the libFuzzer targets, which need clang" OFF)
set(CAPFENCE_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

# A library's files are compiled as one, which takes less than half the time.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
# GCC takes each of them for a header, in which a type of an unnamed namespace would be a mistake.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

if(NOT CMAKE_CXX_FLAGS MATCHES _FORTIFY_SOURCE)
  add_compile_options("$<$<CONFIG:Release,RelWithDebInfo,MinSizeRel>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")
endif()
if(CAPFENCE_FUZZ)
  set(CAPFENCE_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(CAPFENCE_SANITIZE)
  # Unoptimised: it builds in half the time, and no access is optimised out of sight.
  add_compile_options(-O0 -g1 -U_FORTIFY_SOURCE -fsanitize=${CAPFENCE_SANITIZE}
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${CAPFENCE_SANITIZE})
endif()

# scripts/test makes warnings errors, with CMAKE_COMPILE_WARNING_AS_ERROR.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    -fstack-protector-strong -ffunction-sections -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:-z,relro,-z,now LINKER:--as-needed LINKER:--gc-sections)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

add_subdirectory(bpf)
add_subdirectory(userspace)
add_subdirectory(scripts/demo.d)
add_subdirectory(packaging)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
