# A project of its own, which needs only the installed library:
#   cmake -S examples -B /tmp/examples && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.16)
project(capfence_examples CXX)

find_package(capfence 0.1 REQUIRED)

add_executable(delegate delegate.cc)
target_link_libraries(delegate PRIVATE capfence::capfence)
