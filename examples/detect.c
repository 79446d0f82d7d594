/* Finds the objects in a picture with a Darknet model, and prints them.
 *
 *     detect yolo-fastest-1.1.cfg coco.names dog.ppm [DEVICE]
 *
 * The picture is a binary PPM, which needs no decoder: `ffmpeg -i dog.jpg dog.ppm` writes one. */
#include <convlite.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* subject, const char* cause) {
  fprintf(stderr, "%s: %s\n", subject, cause);
  exit(EXIT_FAILURE);
}

static void check(cvl_status status) {
  if (status != CVL_OK) fail("convlite", cvl_last_error());
}

/* The caller frees the text. */
static char* read_text(const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0) fail(path, "cannot be read");
  const long size = ftell(file);
  char* text = size >= 0 ? calloc((size_t)size + 1, 1) : NULL;
  if (text == NULL || fseek(file, 0, SEEK_SET) != 0 || fread(text, 1, (size_t)size, file) != (size_t)size) {
    fail(path, "cannot be read");
  }
  fclose(file);
  return text;
}

static cvl_tensor* read_picture(const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) fail(path, "cannot be read");
  int width = 0;
  int height = 0;
  int white = 0;
  if (fscanf(file, "P6 %5d %5d %5d%*c", &width, &height, &white) != 3 || white != 255)
    fail(path, "is not an 8-bit PPM");

  const int64_t shape[] = {height, width, 3};
  cvl_tensor* picture = NULL;
  check(cvl_tensor_create(CVL_UINT8, 3, shape, CVL_DEVICE_CPU, &picture));
  const size_t bytes = (size_t)cvl_tensor_count(picture);
  if (fread(cvl_tensor_data(picture), 1, bytes, file) != bytes) fail(path, "ends early");
  fclose(file);
  return picture;
}

static cvl_detector* open_detector(const char* cfg, const char* names_path, const char* device) {
  cvl_options* options = NULL;
  check(cvl_options_create(&options));
  check(cvl_options_set_device(options, device));
  cvl_model* model = NULL;
  check(cvl_model_load(cfg, NULL, options, &model));

  /* The cfg states the preprocessing and the heads. An ONNX model would need a "preset" too. */
  cvl_settings* settings = NULL;
  char* names = read_text(names_path);
  check(cvl_settings_create(&settings));
  check(cvl_settings_set(settings, "names", names));
  cvl_detector* detector = NULL;
  check(cvl_detector_create(model, settings, &detector));

  free(names);
  cvl_settings_destroy(settings);
  cvl_model_destroy(model);
  cvl_options_destroy(options);
  return detector;
}

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) fail("usage", "detect MODEL.cfg CLASSES.names PICTURE.ppm [DEVICE]");
  cvl_detector* detector = open_detector(argv[1], argv[2], argc == 5 ? argv[4] : "auto");
  cvl_tensor* picture = read_picture(argv[3]);

  const cvl_tensor* pictures[] = {picture};
  cvl_detections* found = NULL;
  check(cvl_detector_run(detector, pictures, 1, &found, NULL));
  for (size_t i = 0; i < cvl_detections_count(found); ++i) {
    const cvl_detection box = cvl_detections_data(found)[i];
    const char* name = cvl_detector_class_name(detector, (size_t)box.label);
    printf("%.2f %.0f %.0f %.0f %.0f %s\n", box.score, box.x1, box.y1, box.x2, box.y2, name != NULL ? name : "?");
  }

  cvl_detections_destroy(found);
  cvl_tensor_destroy(picture);
  cvl_detector_destroy(detector);
  return EXIT_SUCCESS;
}
