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

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror
                    -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:-z,relro,-z,now LINKER:--as-needed)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

add_subdirectory(bpf)
add_subdirectory(userspace)
add_subdirectory(scripts/demo.d)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
