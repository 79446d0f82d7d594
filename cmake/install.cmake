# What `cmake --install` puts in place, for anyone but the wheel.
if(CONVLITE_STATIC)
  install(TARGETS convlite convlite_runtime ARCHIVE DESTINATION lib)
  install(FILES ${CONVLITE_CUDART} DESTINATION lib)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/convlite)

install(TARGETS convlite EXPORT convlite INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY c_api/include/ TYPE INCLUDE)
install(EXPORT convlite NAMESPACE convlite:: FILE convlite-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(convlite-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/convlite-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/convlite.pc.in convlite.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/convlite.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
