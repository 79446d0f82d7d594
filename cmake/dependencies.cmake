# Highway and protozero, which are compiled into the library, and GoogleTest: the system's where found, else fetched.
include(FetchContent)
find_package(Threads REQUIRED)

# Sets `fetched` to a folder with a library's sources: from Debian's package where there is apt, else from its makers.
function(convlite_fetch name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PACKAGE;PACKAGE_FOLDER;REPOSITORY;TAG" "")
  find_program(CONVLITE_APT apt-get)
  if(CONVLITE_APT)
    set(root ${PROJECT_BINARY_DIR}/debian)
    if(NOT EXISTS ${root}/usr/share/doc/${arg_PACKAGE})
      message(STATUS "Fetching ${arg_PACKAGE}")
      execute_process(COMMAND sh ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/unpack-debs.sh ${root} ${arg_PACKAGE}
                      COMMAND_ERROR_IS_FATAL ANY)
    endif()
    set(fetched ${root}/${arg_PACKAGE_FOLDER} PARENT_SCOPE)
  else()
    # A SOURCE_SUBDIR that does not exist keeps the library's own build out of ours.
    FetchContent_Declare(${name} GIT_REPOSITORY ${arg_REPOSITORY} GIT_TAG ${arg_TAG} GIT_SHALLOW ON SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(${name})
    set(fetched ${${name}_SOURCE_DIR} PARENT_SCOPE)
  endif()
endfunction()

function(convlite_add_headers name header)
  string(TOUPPER ${name}_INCLUDE_DIR folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    convlite_fetch(${name} PACKAGE_FOLDER usr ${ARGN})
    find_path(${folder} ${header} PATHS ${fetched} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  endif()
  add_library(convlite_${name} INTERFACE)
  target_include_directories(convlite_${name} SYSTEM INTERFACE ${${folder}})
endfunction()

convlite_add_headers(highway hwy/highway.h
                     PACKAGE libhwy-dev REPOSITORY https://github.com/google/highway TAG 1.0.3)
convlite_add_headers(protozero protozero/pbf_reader.hpp
                     PACKAGE libprotozero-dev REPOSITORY https://github.com/mapbox/protozero TAG v1.7.1)

if(CONVLITE_TESTS)
  find_package(GTest QUIET)
  if(NOT GTest_FOUND)
    convlite_fetch(googletest PACKAGE googletest PACKAGE_FOLDER usr/src/googletest
                   REPOSITORY https://github.com/google/googletest TAG release-1.12.1)
    add_library(convlite_gtest STATIC ${fetched}/googletest/src/gtest-all.cc)
    add_library(GTest::gtest ALIAS convlite_gtest)
    target_include_directories(convlite_gtest SYSTEM PUBLIC ${fetched}/googletest/include PRIVATE ${fetched}/googletest)
    target_compile_options(convlite_gtest PRIVATE -O0)
    target_link_libraries(convlite_gtest PUBLIC Threads::Threads)
  endif()
endif()
