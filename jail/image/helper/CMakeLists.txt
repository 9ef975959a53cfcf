# stockade-image. It is always linked dynamically, so that the distribution's security updates
# reach its TLS and its decompressors. Without these libraries, the rest is built all the same.
pkg_check_modules(IMAGE_LIBRARIES IMPORTED_TARGET libcurl>=7.85 libarchive libcrypto jansson)
if(NOT IMAGE_LIBRARIES_FOUND)
  message(STATUS "stockade-image is left out, so this build cannot pull images")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(stockade-image ${sources})
target_link_libraries(stockade-image PRIVATE stockade_jail PkgConfig::IMAGE_LIBRARIES -pthread)
target_link_options(stockade-image PRIVATE -pie -pthread LINKER:--as-needed)
if(CMAKE_CROSSCOMPILING) # the sysroot has these libraries, but not the dozens that they load
  target_link_options(stockade-image PRIVATE LINKER:--allow-shlib-undefined)
  set_target_properties(stockade-image PROPERTIES SKIP_BUILD_RPATH ON)
endif()
set_target_properties(stockade-image PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/stockade)
add_dependencies(stockade stockade-image)
