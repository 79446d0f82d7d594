# These see only the public headers, in the oldest dialects that those promise.
add_executable(convlite_c_tests api.c)
add_executable(convlite_wrapper_tests wrapper.cpp)
set_target_properties(convlite_c_tests convlite_wrapper_tests PROPERTIES
                      C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 17 CXX_EXTENSIONS OFF)
foreach(test convlite_c_tests convlite_wrapper_tests)
  target_compile_options(${test} PRIVATE -O0 -Wall -Wextra -Wpedantic -Werror)
  target_link_libraries(${test} PRIVATE convlite::convlite)
  add_test(NAME ${test} COMMAND ${test})
endforeach()
