# For a folder whose programs run in jails that have no libraries, and so are never sanitized.
function(stockade_without_sanitizers)
  foreach(property COMPILE_OPTIONS LINK_OPTIONS)
    get_directory_property(options ${property})
    list(FILTER options EXCLUDE REGEX sanitize)
    set_directory_properties(PROPERTIES ${property} "${options}")
  endforeach()
endfunction()

# Each folder with a CMakeLists.txt is one kind of test.
file(GLOB kinds CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(kind IN LISTS kinds)
  cmake_path(GET kind PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
