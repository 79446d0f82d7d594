# Adds the CUDA backend to convlite_runtime.
set(CONVLITE_CUDA_ARCHITECTURES "80-real;90a-real;100-real;120" CACHE STRING "The GPU generations to compile for")
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

# NVIDIA's wheels keep their libraries in lib/, while nvcc looks in lib64/.
find_program(CONVLITE_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin REQUIRED)
file(REAL_PATH ${CONVLITE_NVCC} nvcc)
cmake_path(GET nvcc PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
find_library(CONVLITE_CUDART cudart_static HINTS ${toolkit}/lib64 ${toolkit}/lib REQUIRED)
cmake_path(GET CONVLITE_CUDART PARENT_PATH toolkit_libraries)
set(CMAKE_CUDA_COMPILER ${CONVLITE_NVCC})
string(APPEND CMAKE_CUDA_FLAGS " -L${toolkit_libraries}")
enable_language(CUDA)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
# CMake before 3.25.2 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set_target_properties(convlite_runtime PROPERTIES
                      CUDA_ARCHITECTURES OFF CUDA_RUNTIME_LIBRARY None CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/cuda/*.cu src/cuda/*.cpp)
list(FILTER cuda_sources EXCLUDE REGEX "/absent\\.cpp$")
target_sources(convlite_runtime PRIVATE ${cuda_sources})
list(FILTER cuda_sources INCLUDE REGEX "\\.cpp$")
list(TRANSFORM CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES PREPEND -isystem OUTPUT_VARIABLE toolkit_includes)
set_source_files_properties(${cuda_sources} PROPERTIES COMPILE_OPTIONS "${toolkit_includes}")
target_link_libraries(convlite_runtime PUBLIC ${CONVLITE_CUDART} ${CMAKE_DL_LIBS} rt)

set(cuda_flags --expt-relaxed-constexpr --compress-mode=size -Xcompiler=-fvisibility=hidden)
foreach(architecture IN LISTS CONVLITE_CUDA_ARCHITECTURES)
  string(REGEX REPLACE "-real$" "" number ${architecture})
  list(APPEND cuda_flags -gencode=arch=compute_${number},code=sm_${number})
  if(number STREQUAL architecture)
    list(APPEND cuda_flags -gencode=arch=compute_${number},code=compute_${number})
  endif()
endforeach()
target_compile_options(convlite_runtime PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
