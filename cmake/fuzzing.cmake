# Builds everything under the address and undefined-behaviour sanitizers, with the coverage that guides libFuzzer.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "CONVLITE_FUZZING needs Clang, for libFuzzer")
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only")
# Tracing comparisons would slow the kernels' loops several times over, and the mutators know the formats' words.
add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                    -fno-sanitize-coverage=trace-cmp,stack-depth)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined)
