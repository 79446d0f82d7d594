# libconvlite: the C ABI over the runtime, and the only symbols that it exports.
file(GLOB c_api_sources CONFIGURE_DEPENDS *.cpp)
if(CONVLITE_STATIC)
  add_library(convlite STATIC ${c_api_sources})
else()
  add_library(convlite SHARED ${c_api_sources})
endif()
add_library(convlite::convlite ALIAS convlite)
set_source_files_properties(devices.cpp PROPERTIES COMPILE_DEFINITIONS CONVLITE_VERSION="${PROJECT_VERSION}")
target_include_directories(convlite PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(convlite PRIVATE convlite_runtime)

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/convlite.map)
# The library's threads and callbacks outlive any handle, so it is never unloaded.
target_link_options(convlite PRIVATE LINKER:--version-script=${version_script},--gc-sections,--no-undefined,-z,nodelete)
set_target_properties(convlite PROPERTIES
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${version_script})
