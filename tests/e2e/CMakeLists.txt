stockade_without_sanitizers()
pkg_check_modules(PROBE_SECCOMP REQUIRED libseccomp)
add_executable(probe probe.c)
target_include_directories(probe SYSTEM PRIVATE ${PROBE_SECCOMP_INCLUDE_DIRS})
target_link_libraries(probe PRIVATE -static-pie ${PROBE_SECCOMP_STATIC_LDFLAGS})

set(run ${CMAKE_CURRENT_SOURCE_DIR}/run)
add_test(NAME e2e COMMAND ${run} -m "not toolchain")
add_test(NAME toolchains COMMAND ${run} -m toolchain)
set_tests_properties(e2e toolchains PROPERTIES
  LABELS e2e
  TIMEOUT 3600
  ENVIRONMENT "STOCKADE_BINARY=$<TARGET_FILE:stockade>;STOCKADE_PROBE=$<TARGET_FILE:probe>")
