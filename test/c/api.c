/* The C interface, on every device that the library has. */
#include "check.h"

static const int64_t kShape[] = {2, 2};
static float kX[] = {3, -1, -2, 4};
static const float kY[] = {3, 0, 0, 4};

static void count_release(void* user) { ++*(int*)user; }

static cvl_tensor* make_x(cvl_device device) {
  cvl_tensor* host = NULL;
  cvl_tensor* x = NULL;
  OK(cvl_tensor_wrap(CVL_FLOAT32, 2, kShape, NULL, CVL_DEVICE_CPU, kX, sizeof kX, NULL, NULL, &host));
  OK(cvl_tensor_create(CVL_FLOAT32, 2, kShape, device, &x));
  OK(cvl_tensor_copy(host, x, NULL));
  cvl_tensor_destroy(host);
  return x;
}

/* Whether the tensor holds these four values. It is destroyed. */
static int holds(cvl_tensor* tensor, const float* expected) {
  cvl_tensor* host = NULL;
  int same = 1;
  OK(cvl_tensor_create_pinned(CVL_FLOAT32, 2, kShape, cvl_tensor_device(tensor), &host));
  OK(cvl_tensor_copy(tensor, host, NULL));
  for (int i = 0; i < 4; ++i) same = same && ((const float*)cvl_tensor_data(host))[i] == expected[i];
  cvl_tensor_destroy(host);
  cvl_tensor_destroy(tensor);
  return same;
}

/* One layer of `op`, named "only", on rows of two. */
static cvl_model* make_model(const char* op, cvl_device device) {
  const int64_t shape[] = {CVL_OPEN, 2};
  char name[32] = "cpu";
  cvl_options* options = NULL;
  cvl_graph* graph = NULL;
  cvl_model* model = NULL;
  cvl_value x = CVL_NO_VALUE;
  cvl_value y = CVL_NO_VALUE;
  if (device != CVL_DEVICE_CPU) snprintf(name, sizeof name, "cuda:%d", device - CVL_DEVICE_CUDA);
  OK(cvl_options_create(&options));
  OK(cvl_options_set_device(options, name));
  OK(cvl_graph_create(&graph));
  OK(cvl_graph_add_input(graph, "x", CVL_FLOAT32, 2, shape, &x));
  OK(cvl_graph_add_layer(graph, op, "only", NULL, &x, 1, &y, 1));
  FAILS(cvl_graph_add_output(graph, "y", y + 1), CVL_INVALID_ARGUMENT, "not a value of this graph");
  OK(cvl_graph_add_output(graph, "y", y));
  OK(cvl_graph_build(graph, options, &model));
  cvl_graph_destroy(graph);
  cvl_options_destroy(options);
  return model;
}

static void test_version(void) {
  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", CVL_VERSION_MAJOR, CVL_VERSION_MINOR, CVL_VERSION_PATCH);
  CHECK(strcmp(cvl_version(), version) == 0);
}

static void test_wrapping(void) {
  int released = 0;
  cvl_tensor* whole = NULL;
  cvl_tensor* row = NULL;
  FAILS(cvl_tensor_wrap(CVL_FLOAT32, 2, kShape, NULL, CVL_DEVICE_CPU, kX, 15, count_release, &released, &whole),
        CVL_INVALID_ARGUMENT, "needs 16 bytes, but its buffer has 15");
  FAILS(cvl_tensor_create(8, 2, kShape, CVL_DEVICE_CPU, &whole), CVL_INVALID_ARGUMENT, "8 is not an element type");
  FAILS(cvl_tensor_create(CVL_FLOAT32, 2, kShape, 1, &whole), CVL_INVALID_ARGUMENT, "1 is not a device");
  FAILS(cvl_tensor_create(CVL_FLOAT32, 2, NULL, CVL_DEVICE_CPU, &whole), CVL_INVALID_ARGUMENT, "\"shape\" is null");
  CHECK(whole == NULL && released == 0);

  OK(cvl_tensor_wrap(CVL_FLOAT32, 2, kShape, NULL, CVL_DEVICE_CPU, kX, 16, count_release, &released, &whole));
  OK(cvl_tensor_slice(whole, 0, 1, 1, 1, &row));
  cvl_tensor_destroy(whole);
  CHECK(released == 0 && cvl_tensor_data(row) == &kX[2] && cvl_tensor_count(row) == 2);
  cvl_tensor_destroy(row);
  CHECK(released == 1);
}

static void test_model(cvl_device device) {
  cvl_model* model = make_model("Relu", device);
  cvl_tensor* x = make_x(device);
  const cvl_tensor* inputs[] = {x, NULL};
  cvl_tensor* outputs[] = {NULL};
  const cvl_port* port = cvl_model_output(model, 0);
  CHECK(strcmp(cvl_port_name(port), "y") == 0 && cvl_port_shape(port)[0] == CVL_OPEN);
  CHECK(cvl_model_device(model) == device && cvl_model_output(model, 1) == NULL);

  FAILS(cvl_model_run(model, inputs, 2, outputs, 1, NULL), CVL_INVALID_ARGUMENT, "entry 1 of \"inputs\" is null");
  FAILS(cvl_model_run(model, inputs, 1, outputs, 0, NULL), CVL_INVALID_ARGUMENT, "there is room for 0");
  FAILS(cvl_model_run(model, inputs, 1, &x, 1, NULL), CVL_INVALID_ARGUMENT, "overlaps");
  OK(cvl_model_run(model, inputs, 1, outputs, 1, NULL));
  cvl_model_destroy(model);
  CHECK(cvl_tensor_device(outputs[0]) == device && holds(outputs[0], kY));
  cvl_tensor_destroy(x);
}

static cvl_status refuse_step(void* user, const cvl_step* step) {
  CHECK(strcmp(step->layer, "only") == 0 && step->output != NULL);
  FAILS(cvl_context_run((cvl_context*)user), CVL_INVALID_ARGUMENT, "busy");
  return cvl_set_last_error(CVL_IO_ERROR, "the disk is full");
}

static void record_status(void* user, cvl_status status, const char* message) {
  CHECK((status == CVL_OK) == (message[0] == '\0'));
  *(cvl_status*)user = status;
}

static void test_context(cvl_device device, int on_default_stream) {
  cvl_model* model = make_model("Relu", device);
  cvl_context* context = NULL;
  cvl_tensor* x = make_x(device);
  cvl_tensor* y = NULL;
  cvl_status status = -1;
  OK(cvl_context_create(model, &context));
  cvl_model_destroy(model);
  if (on_default_stream) OK(cvl_context_set_stream(context, NULL));

  FAILS(cvl_context_run_async(context, record_status, &status), CVL_INVALID_ARGUMENT, "\"x\" is not bound");
  FAILS(cvl_context_output(context, 0, &y), CVL_INVALID_ARGUMENT, "run it first");
  FAILS(cvl_context_bind_input(context, 1, x), CVL_INVALID_ARGUMENT, "there is no input 1");
  OK(cvl_context_bind_input(context, 0, x));
  FAILS(cvl_context_dump(context, refuse_step, context), CVL_IO_ERROR, "the disk is full");

  OK(cvl_context_bind_output(context, 0, x));
  OK(cvl_context_run_async(context, record_status, &status));
  FAILS(cvl_context_wait(context), CVL_INVALID_ARGUMENT, "overlaps");
  CHECK(status == CVL_INVALID_ARGUMENT);
  OK(cvl_context_wait(context));

  OK(cvl_context_bind_output(context, 0, NULL));
  cvl_tensor_destroy(x);
  OK(cvl_context_run(context));
  OK(cvl_context_output(context, 0, &y));
  OK(cvl_context_run_async(context, record_status, &status));
  cvl_context_destroy(context);
  CHECK(status == CVL_OK && holds(y, kY));
}

static cvl_status same_type(void* user, const cvl_attributes* attributes, const cvl_tensor_type* inputs,
                            size_t input_count, cvl_tensor_type* outputs, size_t output_count) {
  CHECK(user != NULL && cvl_attributes_name(attributes, 0) == NULL && input_count == 1 && output_count == 1);
  outputs[0] = inputs[0];
  return CVL_OK;
}

static cvl_status transpose(void* user, const cvl_attributes* attributes, const cvl_tensor* const* inputs,
                            size_t input_count, const cvl_tensor* const* outputs, size_t output_count,
                            cvl_stream stream) {
  const int64_t order[] = {1, 0};
  cvl_tensor* view = NULL;
  CHECK(user != NULL && attributes != NULL && input_count == 1 && output_count == 1);
  OK(cvl_tensor_transpose(inputs[0], 2, order, &view));
  const cvl_status status = cvl_tensor_copy(view, outputs[0], stream);
  cvl_tensor_destroy(view);
  return status;
}

static void test_custom_operator(cvl_device device) {
  const float transposed[] = {3, -2, -1, 4};
  int released = 0;
  cvl_operator definition = {0, &released, count_release, same_type, transpose, transpose};
  FAILS(cvl_operator_register("Flip", &definition), CVL_INVALID_ARGUMENT, "struct_size is 0");
  definition.struct_size = sizeof definition;
  OK(cvl_operator_register("Flip", &definition));
  cvl_model* model = make_model("Flip", device);
  OK(cvl_operator_unregister("Flip"));

  cvl_tensor* x = make_x(device);
  const cvl_tensor* inputs[] = {x};
  cvl_tensor* y = NULL;
  OK(cvl_model_run(model, inputs, 1, &y, 1, NULL));
  CHECK(holds(y, transposed) && released == 0);
  cvl_model_destroy(model);
  cvl_tensor_destroy(x);
  CHECK(released == 1);
}

int main(void) {
  test_version();
  test_wrapping();
  for (size_t index = 0; index < cvl_device_count(); ++index) {
    cvl_device device = CVL_DEVICE_CPU;
    const char* product = NULL;
    OK(cvl_device_at(index, &device));
    OK(cvl_device_product(device, &product));
    test_model(device);
    test_context(device, 0);
    test_context(device, 1);
    test_custom_operator(device);
    printf("passed on %s\n", product);
  }
  if (cvl_device_count() == 1) puts("skipped CUDA: it needs a GPU, and a build with CUDA");
  return 0;
}
