file(GLOB motif_sources CONFIGURE_DEPENDS motifs/*.cpp)
set(light_sources ${motif_sources} generate.cpp shrink.cpp sketch.cpp tally.cpp)
# These take far longer to optimise than to run.
set_source_files_properties(${light_sources} main.cpp self_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_library(convlite_random_graphs STATIC ${light_sources} estimate.cpp judge.cpp trial.cpp)
target_include_directories(convlite_random_graphs PUBLIC .)
target_link_libraries(convlite_random_graphs PUBLIC convlite_harness)

add_executable(convlite_random main.cpp)
target_link_libraries(convlite_random PRIVATE convlite_random_graphs)
add_test(NAME random_graphs_cpu COMMAND convlite_random cpu 0 800)
add_test(NAME random_graphs_cuda COMMAND convlite_random cuda 0 400)
set_tests_properties(random_graphs_cuda PROPERTIES SKIP_RETURN_CODE 77)

add_executable(convlite_random_self_test self_test.cpp)
target_link_libraries(convlite_random_self_test PRIVATE convlite_random_graphs GTest::gtest_main)
add_test(NAME random_graphs_self_test COMMAND convlite_random_self_test)
