# Holds the docs and the source tree to each other.
find_program(PROJECT_PYTHON python3 HINTS /usr/bin REQUIRED)
add_test(NAME project COMMAND ${PROJECT_PYTHON} -B -m pytest -q -p no:cacheprovider
                              --confcutdir=${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(project PROPERTIES LABELS project ENVIRONMENT "PYTEST_ADDOPTS=")
