# One program for all the targets: under libFuzzer, or with a small driver of its own that any compiler can build.
add_executable(convlite_fuzz calls.cpp choices.cpp client.cpp darknet.cpp kernel_calls.cpp messages.cpp onnx.cpp
                             target.cpp task_calls.cpp values.cpp)
target_compile_options(convlite_fuzz PRIVATE -O1 -Wall -Wextra)
target_link_libraries(convlite_fuzz PRIVATE convlite::convlite convlite_protozero)
if(CONVLITE_FUZZING)
  target_sources(convlite_runtime PRIVATE highway_abort.cpp)
  target_sources(convlite_fuzz PRIVATE libfuzzer.cpp)
  # Only the library's branches count as coverage.
  target_compile_options(convlite_fuzz PRIVATE -fno-sanitize=all)
  target_link_options(convlite_fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(convlite_fuzz PRIVATE driver.cpp)
endif()
