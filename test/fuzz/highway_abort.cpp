// Under a sanitizer Highway's headers check their arguments, and report through this function of its library.
#include <hwy/base.h>

#include <cstdio>
#include <cstdlib>

void hwy::Abort(const char* file, int line, const char* /*format*/, ...) {
  std::fprintf(stderr, "%s:%d: an assertion of Highway failed\n", file, line);
  std::abort();
}
