file(GLOB text_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/text/*.c)
target_sources(stockade_jail PRIVATE ${text_sources})
