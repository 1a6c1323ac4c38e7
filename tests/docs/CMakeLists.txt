add_test(NAME docs.references COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/references_test.py)
