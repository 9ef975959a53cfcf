# The install runs this first. CMake makes a destination's missing folders under the umask, even
# with CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS, so the rules make them beforehand.

# Makes FOLDER, which is absolute or under the prefix, and its parents. Those that exist keep their
# mode, and the others get 0755.
function(make_folder folder)
  if(NOT IS_ABSOLUTE "${folder}")
    set(folder "${CMAKE_INSTALL_PREFIX}/${folder}")
  endif()
  get_filename_component(folder "${folder}" ABSOLUTE)
  get_filename_component(folder "$ENV{DESTDIR}${folder}" ABSOLUTE)
  make_missing_folder("${folder}")
endfunction()

function(make_missing_folder path)
  if(NOT EXISTS "${path}")
    get_filename_component(parent "${path}" DIRECTORY)
    make_missing_folder("${parent}")
    file(MAKE_DIRECTORY "${path}")
    file(CHMOD "${path}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                     WORLD_READ WORLD_EXECUTE)
  endif()
endfunction()
