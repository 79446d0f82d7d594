# The module convlite._native. It finds its own copy of the library beside it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
pybind11_add_module(convlite_python MODULE NO_EXTRAS ${native_sources})
# Bindings only convert and forward, and take twice as long to compile at -O2.
target_compile_options(convlite_python PRIVATE -O1 -Wall -Wextra)
target_link_libraries(convlite_python PRIVATE convlite::convlite)
set_target_properties(convlite_python PROPERTIES OUTPUT_NAME _native BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  install(TARGETS convlite_python DESTINATION convlite)
  install(PROGRAMS $<TARGET_FILE:convlite> DESTINATION convlite RENAME $<TARGET_SONAME_FILE_NAME:convlite>)
else()
  # Makes the source folder an importable package of the latest build.
  set(package ${CMAKE_CURRENT_SOURCE_DIR}/convlite)
  add_custom_target(convlite_package ALL
                    COMMAND ${CMAKE_COMMAND} -E copy_if_different
                            $<TARGET_FILE:convlite_python> $<TARGET_SONAME_FILE:convlite> ${package})
endif()
