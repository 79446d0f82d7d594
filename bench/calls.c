/* Prints the microseconds that a run of net.onnx on eight floats takes from C, at best. */
#include <convlite.h>
#include <stdio.h>
#include <time.h>

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

int main(void) {
  enum { kRounds = 50, kCalls = 2000 };
  float values[8] = {0};
  const int64_t shape[] = {8};
  cvl_options* options = NULL;
  cvl_model* model = NULL;
  cvl_tensor* input = NULL;
  if (cvl_options_create(&options) || cvl_options_set_device(options, "cpu") ||
      cvl_model_load("net.onnx", NULL, options, &model) ||
      cvl_tensor_wrap(CVL_FLOAT32, 1, shape, NULL, CVL_DEVICE_CPU, values, sizeof values, NULL, NULL, &input)) {
    return 1;
  }
  const cvl_tensor* inputs[] = {input};
  double best = 1e9;
  for (int round = 0; round < kRounds; ++round) {
    const double start = microseconds();
    for (int call = 0; call < kCalls; ++call) {
      cvl_tensor* output = NULL;
      if (cvl_model_run(model, inputs, 1, &output, 1, NULL)) return 1;
      cvl_tensor_destroy(output);
    }
    const double each = (microseconds() - start) / kCalls;
    best = each < best ? each : best;
  }
  printf("%g\n", best);
}
