# Installs this build under a temporary prefix, and uses what was installed.
if(STOCKADE_REFERENCE AND NOT STOCKADE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME package COMMAND ${STOCKADE_PYTHON} -B -m pytest -q -p no:cacheprovider
                                --confcutdir=${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(package PROPERTIES
    LABELS package
    ENVIRONMENT "STOCKADE_BUILD=${PROJECT_BINARY_DIR};PYTEST_ADDOPTS=")
endif()
