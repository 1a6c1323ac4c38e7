cmake_minimum_required(VERSION 3.25)
project(capfence VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "capfence needs x86-64: its hooks rely on that memory order and syscall table")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -D_FORTIFY_SOURCE=2" CACHE STRING "Release flags" FORCE)
endif()

option(BUILD_TESTING "Build the tests" ON)
option(CAPFENCE_FUZZ "Build the libFuzzer targets, which need clang" OFF)
set(CAPFENCE_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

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

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror
                    -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:-z,relro,-z,now LINKER:--as-needed)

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
