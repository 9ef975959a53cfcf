cmake_minimum_required(VERSION 3.22)
project(stockade VERSION 0.2.0 DESCRIPTION "A jail launcher for AI agents" LANGUAGES C)

option(STOCKADE_STATIC "Link one static PIE, which launches faster" ON)
option(STOCKADE_SANITIZE "Build with AddressSanitizer and UBSan (links dynamically)" OFF)
option(STOCKADE_FUZZ "As STOCKADE_SANITIZE, and make tests/fuzz into fuzzers (needs clang)" OFF)
option(STOCKADE_REFERENCE "Build the man pages and the shell completions" ON)
option(BUILD_TESTING "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF) # -fPIE is set below; -fPIC would cost indirections
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE STOCKADE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -fPIE -fstack-protector-strong
                    -fstack-clash-protection -ffunction-sections -fdata-sections)
# Clang gives this warning for libseccomp's macros, which gcc passes over.
add_compile_options($<$<C_COMPILER_ID:Clang>:-Wno-missing-field-initializers>)
add_link_options(LINKER:--gc-sections,-z,relro,-z,now,-z,noexecstack)
if(STOCKADE_FUZZ)
  set(STOCKADE_SANITIZE ON)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(STOCKADE_SANITIZE)
  set(STOCKADE_STATIC OFF)
  add_compile_definitions(STOCKADE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options($<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE>
                      $<$<NOT:$<CONFIG:Debug>>:-D_FORTIFY_SOURCE=2>)
endif()
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)

# Links TARGET with the pkg-config modules that follow, statically if STOCKADE_STATIC is on.
function(stockade_use target)
  foreach(module IN LISTS ARGN)
    string(MAKE_C_IDENTIFIER "PC_${module}" name)
    pkg_check_modules(${name} REQUIRED ${module})
    target_include_directories(${target} SYSTEM PUBLIC ${${name}_INCLUDE_DIRS})
    if(STOCKADE_STATIC)
      target_link_libraries(${target} PUBLIC ${${name}_STATIC_LDFLAGS})
    else()
      target_link_libraries(${target} PUBLIC ${${name}_LDFLAGS})
    endif()
  endforeach()
endfunction()

add_subdirectory(proto)
add_subdirectory(jail)
add_subdirectory(cli)
include(GNUInstallDirs)
if(STOCKADE_REFERENCE)
  add_subdirectory(docs)
endif()
add_subdirectory(configs/package)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
