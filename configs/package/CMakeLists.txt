# What `cmake --install` installs, and the .deb that CPack makes of it.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(configs ${PROJECT_SOURCE_DIR}/configs)
set(data ${CMAKE_INSTALL_DATADIR}/stockade)

install(TARGETS stockade)
install(FILES ${PROJECT_SOURCE_DIR}/proto/stockade.proto DESTINATION ${data})
install(DIRECTORY ${configs}/ DESTINATION ${data}/configs
        REGEX "/configs/(apparmor|package|systemd)$" EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

# Outside PATH, so that it does not hide a real nsjail.
file(RELATIVE_PATH program ${CMAKE_INSTALL_FULL_LIBEXECDIR}/stockade
     ${CMAKE_INSTALL_FULL_BINDIR}/stockade)
file(CREATE_LINK ${program} ${CMAKE_CURRENT_BINARY_DIR}/nsjail SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nsjail DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/stockade)

configure_file(locate.cmake.in locate.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/locate.cmake)

if(STOCKADE_STATIC)
  find_program(STOCKADE_PYTHON python3 HINTS /usr/bin REQUIRED)
  add_custom_command(
    OUTPUT notices/NOTICE
    COMMAND ${STOCKADE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/notices.py notices ${STOCKADE_SYSROOT}
    DEPENDS notices.py NOTICE stockade
    VERBATIM)
  add_custom_target(notices ALL DEPENDS notices/NOTICE)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/notices/ TYPE DOC)
endif()

add_custom_target(installable DEPENDS stockade)
foreach(target notices reference)
  if(TARGET ${target})
    add_dependencies(installable ${target})
  endif()
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
set(CPACK_PACKAGE_CONTACT "The stockade project" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION
    "stockade runs commands that you do not trust in Linux namespaces, without
root, a daemon or an image. It has long-lived jails, a network allow-list,
file tools, staged workspaces and an MCP server.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
if(NOT STOCKADE_STATIC)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
