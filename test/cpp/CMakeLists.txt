# What the other test programs use too.
set(shared_sources cpu_targets.cpp cuda_targets.cpp guarded_allocator.cpp maker.cpp staging.cpp)
add_library(convlite_harness STATIC ${shared_sources})
target_include_directories(convlite_harness PUBLIC .)
target_link_libraries(convlite_harness PUBLIC convlite_runtime)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM test_sources ${shared_sources})
add_executable(convlite_tests ${test_sources})
# Cases are straight-line data, which takes far longer to optimise than to run.
target_compile_options(convlite_tests PRIVATE -O0)
target_link_libraries(convlite_tests PRIVATE convlite_harness GTest::gtest)
add_test(NAME convlite_tests COMMAND convlite_tests)
