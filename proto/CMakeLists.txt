find_program(PROTOC protoc REQUIRED)
find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)

# Compiles the .proto files that follow into the library TARGET.
function(stockade_schemas target)
  add_library(${target} STATIC)
  foreach(schema IN LISTS ARGN)
    cmake_path(GET schema STEM name)
    set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c)
    add_custom_command(
      OUTPUT ${generated}.c ${generated}.h
      COMMAND ${PROTOC} --plugin=${PROTOC_GEN_C} --c_out=${CMAKE_CURRENT_BINARY_DIR}
              -I${CMAKE_CURRENT_SOURCE_DIR} ${schema}
      DEPENDS ${ARGN}
      VERBATIM)
    target_sources(${target} PRIVATE ${generated}.c)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  stockade_use(${target} libprotobuf-c)
endfunction()

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
stockade_schemas(stockade_proto ${schemas})
