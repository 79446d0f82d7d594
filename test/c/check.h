/* Checks that end the test with the line that failed. */
#pragma once

#include <convlite.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_at(int holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s does not hold; the last error is: %s\n", file, line, condition, cvl_last_error());
  exit(1);
}

#define CHECK(condition) check_at((condition) ? 1 : 0, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == CVL_OK)
#define FAILS(call, status, cause) CHECK((call) == (status) && strstr(cvl_last_error(), cause))
