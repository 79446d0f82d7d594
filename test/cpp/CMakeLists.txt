file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(convlite_tests ${test_sources})
target_include_directories(convlite_tests PRIVATE .)
# Cases are straight-line data, which takes far longer to optimise than to run.
target_compile_options(convlite_tests PRIVATE -O0)
target_link_libraries(convlite_tests PRIVATE convlite_runtime GTest::gtest)
add_test(NAME convlite_tests COMMAND convlite_tests)
