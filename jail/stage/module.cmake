file(GLOB git_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/git/*.c)
target_sources(stockade_jail PRIVATE ${git_sources})
stockade_use(stockade_jail zlib)
