#include <gtest/gtest.h>

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // Each starts a process in which the library has done nothing yet.
  return RUN_ALL_TESTS();
}
