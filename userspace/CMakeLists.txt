# In order of dependency: a folder links only to those above it.
add_subdirectory(base)
add_subdirectory(policy)
