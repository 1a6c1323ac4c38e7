find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Tests gain nothing from optimisation, and compile in half the time without it.
add_compile_options(-O0 -U_FORTIFY_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})

add_test(NAME alerts COMMAND ${PROJECT_SOURCE_DIR}/scripts/lib/with-tools promtool test rules
                             ${CMAKE_CURRENT_SOURCE_DIR}/alerts.yml)

add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(model)
add_subdirectory(guest)
add_subdirectory(package)
add_subdirectory(bench)
