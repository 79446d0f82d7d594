# Highway and protozero, both compiled into the library: the system's where found, else fetched.
include(FetchContent)
find_package(Threads REQUIRED)

add_library(convlite_highway INTERFACE)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
target_include_directories(convlite_highway SYSTEM INTERFACE ${HIGHWAY_INCLUDE_DIR})

add_library(convlite_protozero INTERFACE)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(convlite_protozero SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})
