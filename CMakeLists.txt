cmake_minimum_required(VERSION 3.24)
project(convlite VERSION 0.1.0 LANGUAGES C CXX)

option(CONVLITE_CUDA "Build the CUDA backend" OFF)
option(CONVLITE_TESTS "Build the tests and benchmarks" OFF)
option(CONVLITE_PYTHON "Build the Python module" ${CONVLITE_TESTS})
option(CONVLITE_STATIC "Build the archives that the Rust crate links, in place of the shared library" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)

# Everything below the C ABI. The shared library and the tests link it.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS
     src/core/*.cpp src/ops/*.cpp src/graph/*.cpp src/formats/*.cpp src/cpu/*.cpp lite/*.cpp)
add_library(convlite_runtime STATIC ${runtime_sources})
target_include_directories(convlite_runtime PUBLIC src .)
target_compile_options(convlite_runtime PUBLIC
                       "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffunction-sections;-fdata-sections>")
target_link_libraries(convlite_runtime PUBLIC convlite_highway convlite_protozero Threads::Threads)

if(CONVLITE_CUDA)
  include(cmake/cuda.cmake)
else()
  target_sources(convlite_runtime PRIVATE src/cuda/absent.cpp)
endif()

add_subdirectory(c_api)
if(CONVLITE_PYTHON)
  add_subdirectory(python)
endif()

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(CONVLITE_TESTS)
  enable_testing()
  add_subdirectory(test/cpp)
  add_subdirectory(test/random)
  add_subdirectory(test/c)
  add_subdirectory(test/faults)
  add_executable(convlite_calls bench/calls.c)
  target_link_libraries(convlite_calls PRIVATE convlite::convlite)
  add_executable(convlite_sweep bench/sweep.cpp)
  target_link_libraries(convlite_sweep PRIVATE convlite_runtime)
endif()
