# The package only runs the program, which the other tests already run under the sanitizers.
if(STOCKADE_STATIC)
  add_test(NAME python COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run)
  set_tests_properties(python PROPERTIES
    TIMEOUT 3600
    ENVIRONMENT "STOCKADE_BINARY=$<TARGET_FILE:stockade>")
endif()
