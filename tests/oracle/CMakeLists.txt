# Holds the text parser and printer to protoc.
stockade_schemas(oracle_proto oracle.proto)
add_executable(oracle_driver driver.c)
target_link_libraries(oracle_driver PRIVATE stockade_jail oracle_proto)

# The system's Python has the packaged pytest, but not the plug-ins that PYTEST_ADDOPTS may name.
find_program(ORACLE_PYTHON python3 HINTS /usr/bin REQUIRED)
add_test(NAME oracle COMMAND ${ORACLE_PYTHON} -B -m pytest -q -p no:cacheprovider
                             --confcutdir=${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(oracle PROPERTIES
  LABELS oracle
  ENVIRONMENT "ORACLE_DRIVER=$<TARGET_FILE:oracle_driver>;PROTOC=${PROTOC};PYTEST_ADDOPTS=")
