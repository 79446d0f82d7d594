/* convlite's C interface. It is C99, and later versions only add to it.
 *
 * Errors     A call that can fail returns a status, and leaves its out-parameters alone unless that is CVL_OK.
 *            A null pointer is an error unless its comment allows it; a query that returns no status gives zero or
 *            null for one. The library never prints, exits or throws.
 * Ownership  A handle written to an out-parameter is yours, to be given to its `destroy`, which accepts null. Handles
 *            keep what they depend on alive, so any order of destruction works. Other pointers that you pass are only
 *            used during the call, and those that a query returns live as long as the handle that you asked.
 * Threads    Any number of threads may use a const handle at once. A call on a mutable handle must be the only call
 *            on it. Functions that take no handle are thread-safe.
 * Callbacks  Each takes the `user` pointer that came with it. Where there is a `release` it may be null; if the call
 *            succeeds it is called once, when the library is done with `user`. A callback must not use the model or
 *            context that calls it, unless its comment allows that. C++ exceptions from callbacks are caught.
 * Units      Sizes of axes and strides count elements. Text is UTF-8.
 */
#ifndef CONVLITE_H_
#define CONVLITE_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CVL_API __attribute__((visibility("default")))

#define CVL_VERSION_MAJOR 0
#define CVL_VERSION_MINOR 1
#define CVL_VERSION_PATCH 0

/** The version of the library that is loaded, such as "0.1.0". */
CVL_API const char* cvl_version(void);

/* Errors */

typedef int32_t cvl_status;
enum {
  CVL_OK = 0,
  CVL_INVALID_ARGUMENT = 1, /**< Also a handle in the wrong state. */
  CVL_INVALID_MODEL = 2,
  CVL_UNSUPPORTED = 3, /**< Valid, but beyond this library. */
  CVL_IO_ERROR = 4,
  CVL_DEVICE_ERROR = 5,
  CVL_OUT_OF_MEMORY = 6,
  CVL_INTERNAL_ERROR = 7,
  CVL_INTERRUPTED = 8 /**< See `cvl_set_interrupt`. */
};

/** The message of this thread's latest failure, valid until its next. Never null. */
CVL_API const char* cvl_last_error(void);

/** For a callback that fails: sets this thread's message, and returns `status` for the callback to return. */
CVL_API cvl_status cvl_set_last_error(cvl_status status, const char* message);

/** Returns nonzero to end the call in progress. It is asked very often, so it should do little but read a flag. */
typedef int32_t (*cvl_interrupt_fn)(void* user);
/** From now on this thread's calls ask `is_wanted` as they load, plan, compute on the CPU or wait for another thread,
 *  and fail with CVL_INTERRUPTED if it says so. Their handles stay usable. Work that is queued on a GPU, and an
 *  asynchronous run, go on. Null asks nothing, which is the default. */
CVL_API void cvl_set_interrupt(cvl_interrupt_fn is_wanted, void* user);

/** Says that the library no longer needs `user`. It may be called on any thread. */
typedef void (*cvl_release_fn)(void* user);

/* Devices */

/** CVL_DEVICE_CPU, or CVL_DEVICE_CUDA plus the GPU's index. */
typedef int32_t cvl_device;
enum { CVL_DEVICE_CPU = 0, CVL_DEVICE_CUDA = 0x10000 };

/** A `cudaStream_t`, where null is CUDA's default stream. Work on the CPU ignores it. */
typedef void* cvl_stream;

/** The usable devices: the CPU first, then each GPU that this build can run on. */
CVL_API size_t cvl_device_count(void);
CVL_API cvl_status cvl_device_at(size_t index, cvl_device* device);
/** Reads "cpu", "cuda", "cuda:N", or "auto", which is the first usable GPU or else the CPU. */
CVL_API cvl_status cvl_device_parse(const char* text, cvl_device* device);
/** The processor's or card's product name, which stays valid. */
CVL_API cvl_status cvl_device_product(cvl_device device, const char** product);

/** Waits for the work queued on `stream`. */
CVL_API cvl_status cvl_stream_synchronize(cvl_device device, cvl_stream stream);
/** Makes later work on `second` wait for the work queued on `first` so far. The host does not wait. */
CVL_API cvl_status cvl_stream_order(cvl_device device, cvl_stream first, cvl_stream second);

/* Tensors */

/** Numbered as in ONNX. The 4-bit types hold the even index in the low nibble. */
typedef int32_t cvl_dtype;
enum {
  CVL_FLOAT32 = 1,
  CVL_UINT8 = 2,
  CVL_INT8 = 3,
  CVL_UINT16 = 4,
  CVL_INT16 = 5,
  CVL_INT32 = 6,
  CVL_INT64 = 7,
  CVL_BOOL = 9,
  CVL_FLOAT16 = 10,
  CVL_FLOAT64 = 11,
  CVL_UINT32 = 12,
  CVL_UINT64 = 13,
  CVL_BFLOAT16 = 16,
  CVL_UINT4 = 21,
  CVL_INT4 = 22
};

/** NumPy's name for the type, such as "float32"; null if it is no type. */
CVL_API const char* cvl_dtype_name(cvl_dtype dtype);
CVL_API int32_t cvl_dtype_bits(cvl_dtype dtype);

enum { CVL_MAX_RANK = 8 };

/** An unchanging view of memory: a type, a shape, strides and an address. Its `const` says nothing of the elements,
 *  whose readers and writers you must order yourself. */
typedef struct cvl_tensor cvl_tensor;

/** Row-major and uninitialised. */
CVL_API cvl_status cvl_tensor_create(cvl_dtype dtype, int32_t rank, const int64_t* shape, cvl_device device,
                                     cvl_tensor** tensor);
/** The same, in host memory that `device` copies from and to at full speed. */
CVL_API cvl_status cvl_tensor_create_pinned(cvl_dtype dtype, int32_t rank, const int64_t* shape, cvl_device device,
                                            cvl_tensor** tensor);
/** A view of your memory. `data` is the first element, and `bytes` how many may be used from there on. `strides` may
 *  be zero or negative; null means row-major. On success `release`, unless null, is called once with `user` when no
 *  tensor, graph, model or context needs the memory any more. Without it, keep the memory until then. */
CVL_API cvl_status cvl_tensor_wrap(cvl_dtype dtype, int32_t rank, const int64_t* shape, const int64_t* strides,
                                   cvl_device device, void* data, size_t bytes, cvl_release_fn release, void* user,
                                   cvl_tensor** tensor);
CVL_API void cvl_tensor_destroy(cvl_tensor* tensor);

CVL_API cvl_dtype cvl_tensor_dtype(const cvl_tensor* tensor);
CVL_API int32_t cvl_tensor_rank(const cvl_tensor* tensor);
CVL_API const int64_t* cvl_tensor_shape(const cvl_tensor* tensor);
CVL_API const int64_t* cvl_tensor_strides(const cvl_tensor* tensor);
/** The number of elements. */
CVL_API int64_t cvl_tensor_count(const cvl_tensor* tensor);
/** Whether the elements are dense and in row-major order. */
CVL_API int32_t cvl_tensor_is_contiguous(const cvl_tensor* tensor);
CVL_API cvl_device cvl_tensor_device(const cvl_tensor* tensor);
/** The first element's address on that device. */
CVL_API void* cvl_tensor_data(const cvl_tensor* tensor);

/** These four give a view that shares the tensor's memory. */
CVL_API cvl_status cvl_tensor_share(const cvl_tensor* tensor, cvl_tensor** view);
/** `count` elements along `axis`, from `start`, `step` apart. The step may be negative. */
CVL_API cvl_status cvl_tensor_slice(const cvl_tensor* tensor, int32_t axis, int64_t start, int64_t count, int64_t step,
                                    cvl_tensor** view);
/** One size may be -1, for what is left. Fails where the strides would need a copy. */
CVL_API cvl_status cvl_tensor_reshape(const cvl_tensor* tensor, int32_t rank, const int64_t* shape, cvl_tensor** view);
/** Axis i of the view is axis `order[i]` of the tensor. */
CVL_API cvl_status cvl_tensor_transpose(const cvl_tensor* tensor, int32_t rank, const int64_t* order,
                                        cvl_tensor** view);

/** Copies between tensors of one type and shape that do not overlap, with any strides, on the host or one GPU.
 *  Within the GPU the copy is only queued on `stream`; otherwise it follows that stream's work, and is finished on
 *  return. */
CVL_API cvl_status cvl_tensor_copy(const cvl_tensor* from, const cvl_tensor* to, cvl_stream stream);
/** Sets every element. On a GPU the work is queued on `stream`. */
CVL_API cvl_status cvl_tensor_fill(const cvl_tensor* tensor, double value, cvl_stream stream);

/* Options */

/** How a model is to run. A model copies its options, and null stands for the defaults. */
typedef struct cvl_options cvl_options;

CVL_API cvl_status cvl_options_create(cvl_options** options);
CVL_API void cvl_options_destroy(cvl_options* options);
/** As for `cvl_device_parse`; by default "auto". Asking for CUDA never falls back to the CPU. */
CVL_API cvl_status cvl_options_set_device(cvl_options* options, const char* device);
/** CVL_FLOAT32, CVL_FLOAT16 or CVL_BFLOAT16; by default 0, the model's own. Inputs and outputs keep their types. */
CVL_API cvl_status cvl_options_set_precision(cvl_options* options, cvl_dtype precision);
/** The most CPU threads that one run uses; by default 0, for all that the process may use. */
CVL_API cvl_status cvl_options_set_threads(cvl_options* options, int32_t threads);
/** The cores to which the library's threads are pinned while they serve the model; by default none. */
CVL_API cvl_status cvl_options_set_affinity(cvl_options* options, const int32_t* cores, size_t count);

/** The alignment that allocators are asked for. */
enum { CVL_ALIGNMENT = 256 };
/** Returns memory on the model's device, at a multiple of `alignment`; null if there is none. */
typedef void* (*cvl_allocate_fn)(void* user, size_t bytes, size_t alignment);
/** On a GPU, queued work may still be using the memory: wait for it, as `cudaFree` does. */
typedef void (*cvl_deallocate_fn)(void* user, void* memory, size_t bytes);
/** The source of packed weights, arenas and new outputs on the model's device. Many threads may call it at once. */
CVL_API cvl_status cvl_options_set_allocator(cvl_options* options, cvl_allocate_fn allocate,
                                             cvl_deallocate_fn deallocate, cvl_release_fn release, void* user);

typedef int32_t cvl_log_level;
enum {
  CVL_LOG_DEBUG = 10, /**< Each step of a plan, with its kernel. */
  CVL_LOG_INFO = 20   /**< Each plan that is made: its inputs, its size and the time that it took. */
};
typedef void (*cvl_log_fn)(void* user, cvl_log_level level, const char* message);
/** Receives the model's messages, on any thread. Without it they go nowhere. */
CVL_API cvl_status cvl_options_set_log(cvl_options* options, cvl_log_fn log, cvl_release_fn release, void* user);

/* Models */

/** A network on a device, with its weights packed. It never changes. */
typedef struct cvl_model cvl_model;

/** Opens an ONNX file or a Darknet cfg. `weights_path` is for a cfg; null means the .weights file beside it. */
CVL_API cvl_status cvl_model_load(const char* path, const char* weights_path, const cvl_options* options,
                                  cvl_model** model);
/** The same from the files' contents, which are copied. `weights` is null for ONNX. */
CVL_API cvl_status cvl_model_load_memory(const void* data, size_t bytes, const void* weights, size_t weights_bytes,
                                         const cvl_options* options, cvl_model** model);
CVL_API void cvl_model_destroy(cvl_model* model);

CVL_API cvl_device cvl_model_device(const cvl_model* model);

/** One of a model's inputs or outputs. */
typedef struct cvl_port cvl_port;

CVL_API size_t cvl_model_input_count(const cvl_model* model);
CVL_API size_t cvl_model_output_count(const cvl_model* model);
/** Null past the last. */
CVL_API const cvl_port* cvl_model_input(const cvl_model* model, size_t index);
CVL_API const cvl_port* cvl_model_output(const cvl_model* model, size_t index);
CVL_API cvl_status cvl_model_find_input(const cvl_model* model, const char* name, size_t* index);
CVL_API cvl_status cvl_model_find_output(const cvl_model* model, const char* name, size_t* index);

/** A size, or a rank, that the model leaves to its inputs. */
enum { CVL_OPEN = -1 };

CVL_API const char* cvl_port_name(const cvl_port* port);
CVL_API cvl_dtype cvl_port_dtype(const cvl_port* port);
CVL_API int32_t cvl_port_rank(const cvl_port* port);
/** Null where the rank is open. */
CVL_API const int64_t* cvl_port_shape(const cvl_port* port);

/** The notes in the model's file, sorted by key. Null past the last. */
CVL_API const char* cvl_model_metadata_key(const cvl_model* model, size_t index);
CVL_API const char* cvl_model_metadata_value(const cvl_model* model, size_t index);

/** A Darknet model, or a plain convolutional network built as a graph, as the bytes of an ONNX file: a uint8 tensor on
 *  the host. Ports and metadata are kept. Any layer beyond those is CVL_UNSUPPORTED. */
CVL_API cvl_status cvl_model_to_onnx(const cvl_model* model, cvl_tensor** file);

/** Runs the model on one tensor for each input, with any strides, on the host or on the model's device.
 *
 *  `outputs` has an entry for each output. If all are null they receive new tensors, which are yours: on the model's
 *  device if any input is, else on the host. Otherwise each is a tensor to write, which overlaps no other.
 *  If every tensor is on a GPU the work is only queued on `stream`: keep the inputs' memory until it is done, and use
 *  new outputs in that stream's order, since a later run on it may get their memory once they are destroyed.
 *  Otherwise the work is finished on return. */
CVL_API cvl_status cvl_model_run(const cvl_model* model, const cvl_tensor* const* inputs, size_t input_count,
                                 cvl_tensor** outputs, size_t output_count, cvl_stream stream);

/* Vision tasks
 *
 * A task runs a model on pictures: uint8 tensors of [height, width] or [height, width, channels], with 1, 3 or 4
 * channels, of which a fourth is ignored. They may have any sizes and strides, on the host or on the model's device,
 * where they are read after the work queued on `stream`. A run is finished on return, and writes one new handle for
 * each picture. A task shares its model's weights; make one for each thread. */

/** How pictures are prepared and outputs are read, where the model's file does not say. The manual lists the keys. */
typedef struct cvl_settings cvl_settings;

CVL_API cvl_status cvl_settings_create(cvl_settings** settings);
CVL_API void cvl_settings_destroy(cvl_settings* settings);
/** Such as "preset" to "yolox", "threshold" to "0.4", or "names" to one class name a line. They are checked when a task
 *  is created. Setting a key again replaces it. */
CVL_API cvl_status cvl_settings_set(cvl_settings* settings, const char* key, const char* value);
/** The values that "preset" may have. Null past the last. */
CVL_API const char* cvl_preset_name(size_t index);

typedef struct cvl_prediction {
  int32_t label;
  float score; /**< A probability. */
} cvl_prediction;

/** One picture's likeliest classes, by falling score. */
typedef struct cvl_predictions cvl_predictions;

CVL_API size_t cvl_predictions_count(const cvl_predictions* predictions);
CVL_API const cvl_prediction* cvl_predictions_data(const cvl_predictions* predictions);
CVL_API void cvl_predictions_destroy(cvl_predictions* predictions);

typedef struct cvl_classifier cvl_classifier;

/** `settings` may be null, here and for the other tasks. */
CVL_API cvl_status cvl_classifier_create(const cvl_model* model, const cvl_settings* settings,
                                         cvl_classifier** classifier);
CVL_API void cvl_classifier_destroy(cvl_classifier* classifier);
/** Null past the last class, and if the names are not known. */
CVL_API const char* cvl_classifier_class_name(const cvl_classifier* classifier, size_t label);
CVL_API cvl_status cvl_classifier_run(cvl_classifier* classifier, const cvl_tensor* const* pictures, size_t count,
                                      cvl_predictions** results, cvl_stream stream);

/** Corners are in the picture's own pixels, and are not clipped to it. */
typedef struct cvl_detection {
  float x1;
  float y1;
  float x2;
  float y2;
  float score;
  int32_t label;
} cvl_detection;

/** All of one picture's detections, by falling score. Their data may be null if there are none. */
typedef struct cvl_detections cvl_detections;

CVL_API size_t cvl_detections_count(const cvl_detections* detections);
CVL_API const cvl_detection* cvl_detections_data(const cvl_detections* detections);
CVL_API void cvl_detections_destroy(cvl_detections* detections);

typedef struct cvl_detector cvl_detector;

CVL_API cvl_status cvl_detector_create(const cvl_model* model, const cvl_settings* settings, cvl_detector** detector);
CVL_API void cvl_detector_destroy(cvl_detector* detector);
CVL_API const char* cvl_detector_class_name(const cvl_detector* detector, size_t label);
CVL_API cvl_status cvl_detector_run(cvl_detector* detector, const cvl_tensor* const* pictures, size_t count,
                                    cvl_detections** results, cvl_stream stream);

typedef struct cvl_segmenter cvl_segmenter;

CVL_API cvl_status cvl_segmenter_create(const cvl_model* model, const cvl_settings* settings,
                                        cvl_segmenter** segmenter);
CVL_API void cvl_segmenter_destroy(cvl_segmenter* segmenter);
CVL_API const char* cvl_segmenter_class_name(const cvl_segmenter* segmenter, size_t label);
/** Each mask is a uint8 tensor on the host, of its picture's height and width, that holds each pixel's class. */
CVL_API cvl_status cvl_segmenter_run(cvl_segmenter* segmenter, const cvl_tensor* const* pictures, size_t count,
                                     cvl_tensor** masks, cvl_stream stream);

/** The first step of every task, alone: to see what a model is given, or to calibrate it. */
typedef struct cvl_preprocessor cvl_preprocessor;

CVL_API cvl_status cvl_preprocessor_create(const cvl_model* model, const cvl_settings* settings,
                                           cvl_preprocessor** preprocessor);
CVL_API void cvl_preprocessor_destroy(cvl_preprocessor* preprocessor);
/** The settings in force, the preset's and the model's included, sorted by key. Null past the last. */
CVL_API const char* cvl_preprocessor_setting_key(const cvl_preprocessor* preprocessor, size_t index);
CVL_API const char* cvl_preprocessor_setting_value(const cvl_preprocessor* preprocessor, size_t index);
/** Each result is on the host, with the type and layout of the model's input and a batch of one. */
CVL_API cvl_status cvl_preprocessor_run(cvl_preprocessor* preprocessor, const cvl_tensor* const* pictures, size_t count,
                                        cvl_tensor** inputs, cvl_stream stream);

/* Inspection */

/** The operators that `cvl_graph_add_layer` takes, sorted. The name lives for ever, and is null past the last. */
CVL_API cvl_status cvl_operator_name(size_t index, const char** name);

/** What a model's file holds. Its texts and ports live as long as it does, and are null past the last. */
typedef struct cvl_description cvl_description;

/** Takes the paths of `cvl_model_load`. Unsupported operators are listed, and are no failure. */
CVL_API cvl_status cvl_description_load(const char* path, const char* weights_path, cvl_description** description);
CVL_API void cvl_description_destroy(cvl_description* description);
/** "onnx" or "darknet". */
CVL_API const char* cvl_description_format(const cvl_description* description);
CVL_API int64_t cvl_description_parameters(const cvl_description* description);
CVL_API int64_t cvl_description_parameter_bytes(const cvl_description* description);
CVL_API const cvl_port* cvl_description_input(const cvl_description* description, size_t index);
CVL_API const cvl_port* cvl_description_output(const cvl_description* description, size_t index);
/** Each kind of layer, sorted, and how many there are of it. */
CVL_API const char* cvl_description_operator(const cvl_description* description, size_t index);
CVL_API int64_t cvl_description_operator_uses(const cvl_description* description, size_t index);
CVL_API const char* cvl_description_unsupported(const cvl_description* description, size_t index);
CVL_API const char* cvl_description_metadata_key(const cvl_description* description, size_t index);
CVL_API const char* cvl_description_metadata_value(const cvl_description* description, size_t index);

/** How far a model's results are from the reference's, as the norm of the difference over the reference's norm. */
typedef struct cvl_comparison cvl_comparison;

/** Runs the model, and each operator's slow and plain reference, on host tensors. */
CVL_API cvl_status cvl_model_compare(const cvl_model* model, const cvl_tensor* const* inputs, size_t input_count,
                                     double tolerance, cvl_comparison** comparison);
CVL_API void cvl_comparison_destroy(cvl_comparison* comparison);
CVL_API double cvl_comparison_output_error(const cvl_comparison* comparison, size_t index);
/** If an output's error is past the tolerance, the first layer whose error is; otherwise null, null and zero. */
CVL_API const char* cvl_comparison_layer_name(const cvl_comparison* comparison);
CVL_API const char* cvl_comparison_layer_operator(const cvl_comparison* comparison);
CVL_API double cvl_comparison_layer_error(const cvl_comparison* comparison);

/* Contexts */

/** The state of running a model: bound tensors, an arena and a stream. A model's contexts share its weights.
 *  While a run is in flight, every call but `wait` and `destroy` fails. */
typedef struct cvl_context cvl_context;

CVL_API cvl_status cvl_context_create(const cvl_model* model, cvl_context** context);
/** Waits for a run in flight. */
CVL_API void cvl_context_destroy(cvl_context* context);

/** By default a context has a stream of its own: a run on GPU tensors follows the default stream's work, and is
 *  finished on return. After this call, a run whose tensors are all on a GPU is only queued on `stream`, which must
 *  outlive the context. */
CVL_API cvl_status cvl_context_set_stream(cvl_context* context, cvl_stream stream);
/** From now on the context keeps its temporaries in the arena of `other`, which may serve another model on the same
 *  device. Contexts that share an arena take turns, from any threads. */
CVL_API cvl_status cvl_context_share_arena(cvl_context* context, cvl_context* other);

/** The context keeps a view of the tensor, which every run reads. Null unbinds. */
CVL_API cvl_status cvl_context_bind_input(cvl_context* context, size_t index, const cvl_tensor* tensor);
/** Every run joins the parts, which are on one device, along their first axis. */
CVL_API cvl_status cvl_context_bind_batch(cvl_context* context, size_t index, const cvl_tensor* const* parts,
                                          size_t count);
/** Every run writes the tensor. Bind all outputs or none. Null unbinds. */
CVL_API cvl_status cvl_context_bind_output(cvl_context* context, size_t index, const cvl_tensor* tensor);

/** As `cvl_model_run`, on the bound tensors. */
CVL_API cvl_status cvl_context_run(cvl_context* context);
/** A view of an output of the latest run, which must have succeeded. Unless it was bound, no later run changes it. */
CVL_API cvl_status cvl_context_output(cvl_context* context, size_t index, cvl_tensor** tensor);

/** Called on a thread of the library once the run is over, on the device too. `message` is empty on success. The
 *  callback may make any call on the context, `destroy` included. */
typedef void (*cvl_completion_fn)(void* user, cvl_status status, const char* message);
/** Starts a run and returns at once. If that succeeds, `completion` is called exactly once, unless it is null. */
CVL_API cvl_status cvl_context_run_async(cvl_context* context, cvl_completion_fn completion, void* user);
/** Waits for the run in flight, its callback and the context's stream. Reports an asynchronous run's failure once. */
CVL_API cvl_status cvl_context_wait(cvl_context* context);

/** One kernel launch of a plan. Layers that were fused make one step, and those that move no data make none.
 *  The library owns the struct, and later versions may lengthen it. */
typedef struct cvl_step {
  size_t struct_size;
  const char* layer;
  const char* kernel;
  const char* detail;       /**< The variant of the kernel. */
  double microseconds;      /**< In a profile. */
  const cvl_tensor* output; /**< In a dump: a row-major copy on the host, which `cvl_tensor_share` can keep. */
  /** In a GPU's profile: the least time that the step's multiplies, and its bytes, take at the rated peak. Else zero.
   */
  double arithmetic_microseconds;
  double memory_microseconds;
} cvl_step;
/** A status other than CVL_OK ends the call with that status. */
typedef cvl_status (*cvl_step_fn)(void* user, const cvl_step* step);

/** Runs several times on the bound tensors, and reports each step's typical time. */
CVL_API cvl_status cvl_context_profile(cvl_context* context, cvl_step_fn visit, void* user);
/** Runs step by step on the bound tensors, and reports each output of each step. */
CVL_API cvl_status cvl_context_dump(cvl_context* context, cvl_step_fn visit, void* user);

/* Graphs */

/** A layer's attributes, by their names in ONNX. Integers also serve as floats. Setting a name again replaces it. */
typedef struct cvl_attributes cvl_attributes;

CVL_API cvl_status cvl_attributes_create(cvl_attributes** attributes);
CVL_API void cvl_attributes_destroy(cvl_attributes* attributes);
CVL_API cvl_status cvl_attributes_set_int(cvl_attributes* attributes, const char* name, int64_t value);
CVL_API cvl_status cvl_attributes_set_ints(cvl_attributes* attributes, const char* name, const int64_t* values,
                                           size_t count);
CVL_API cvl_status cvl_attributes_set_float(cvl_attributes* attributes, const char* name, double value);
CVL_API cvl_status cvl_attributes_set_floats(cvl_attributes* attributes, const char* name, const double* values,
                                             size_t count);
CVL_API cvl_status cvl_attributes_set_string(cvl_attributes* attributes, const char* name, const char* value);
/** The tensor is copied. */
CVL_API cvl_status cvl_attributes_set_tensor(cvl_attributes* attributes, const char* name, const cvl_tensor* value);

/** Sorted. Null past the last. */
CVL_API const char* cvl_attributes_name(const cvl_attributes* attributes, size_t index);
/** These fail for an attribute that is absent, or of another kind. */
CVL_API cvl_status cvl_attributes_get_int(const cvl_attributes* attributes, const char* name, int64_t* value);
CVL_API cvl_status cvl_attributes_get_float(const cvl_attributes* attributes, const char* name, double* value);
CVL_API cvl_status cvl_attributes_get_string(const cvl_attributes* attributes, const char* name, const char** value);
/** A row-major copy on the host. Numbers and lists of them come as int64 or float64, of rank 0 and 1. */
CVL_API cvl_status cvl_attributes_get_tensor(const cvl_attributes* attributes, const char* name, cvl_tensor** value);

/** A network being built layer by layer. */
typedef struct cvl_graph cvl_graph;

/** A tensor of one graph. */
typedef int32_t cvl_value;
/** An optional input that is left out. */
enum { CVL_NO_VALUE = -1 };

CVL_API cvl_status cvl_graph_create(cvl_graph** graph);
CVL_API void cvl_graph_destroy(cvl_graph* graph);
/** Sizes may be CVL_OPEN. */
CVL_API cvl_status cvl_graph_add_input(cvl_graph* graph, const char* name, cvl_dtype dtype, int32_t rank,
                                       const int64_t* shape, cvl_value* value);
/** The graph and its models share the host tensor's memory, which must not change while they live. */
CVL_API cvl_status cvl_graph_add_constant(cvl_graph* graph, const cvl_tensor* tensor, cvl_value* value);
/** Adds the operator `op`, as ONNX's newest opset defines it, such as "Conv". `name` is for errors and timings.
 *  It may be null, and so may `attributes`. Shapes are checked when the model is built. */
CVL_API cvl_status cvl_graph_add_layer(cvl_graph* graph, const char* op, const char* name,
                                       const cvl_attributes* attributes, const cvl_value* inputs, size_t input_count,
                                       cvl_value* outputs, size_t output_count);
CVL_API cvl_status cvl_graph_add_output(cvl_graph* graph, const char* name, cvl_value value);
/** A model of the graph as it is now. */
CVL_API cvl_status cvl_graph_build(const cvl_graph* graph, const cvl_options* options, cvl_model** model);

/* Kernels
 *
 * One operation on your own tensors, which may have any strides and must all be on one device. On a GPU the work is
 * only queued on `stream`, and may be captured in a CUDA graph. Floats are float32, float16 or bfloat16, of one type in
 * a call. The first call with given shapes, strides and numbers makes a plan, which later calls reuse.
 *
 * If `*out` is null it receives a new tensor, which is yours, to be used in the order of `stream`. Otherwise it is the
 * tensor to write. Its range of addresses must not meet an input's, unless the function works in place and `*out` is
 * the very same view. `alpha` and `beta` make it beta * out + alpha * result; with a beta of zero it is not read. */

/** The axes of pictures, and of filters. Local filters have the output's [Ho, Wo] in front. */
typedef int32_t cvl_layout;
enum {
  CVL_NCHW = 0,             /**< [N, C, H, W] and [O, I/G, Kh, Kw] */
  CVL_NHWC = 1,             /**< [N, H, W, C] and [O, Kh, Kw, I/G] */
  CVL_CHWN = 2,             /**< [C, H, W, N] and [I/G, Kh, Kw, O] */
  CVL_CHWN_MODULE_FIRST = 3 /**< As CVL_CHWN, but outputs and their gradients are [Ho, Wo, O, N]. */
};

/** How a window slides. Zero stands for each field's default, and a null pointer for them all. */
typedef struct cvl_window {
  size_t size;         /**< `sizeof(cvl_window)` */
  int64_t stride[2];   /**< Down, then across; by default 1. */
  int64_t dilation[2]; /**< Likewise. */
  int64_t padding[4];  /**< Top, left, bottom, right. Negative padding crops. */
  int64_t groups;      /**< For convolutions and local layers; by default 1. */
  cvl_layout layout;   /**< For those too. The other functions take [N, C, H, W], with any strides. */
} cvl_window;

/** Cross-correlation. `bias` may be null. */
CVL_API cvl_status cvl_conv2d(const cvl_tensor* x, const cvl_tensor* w, const cvl_tensor* bias,
                              const cvl_window* window, double alpha, double beta, cvl_tensor** out, cvl_stream stream);
/** The gradient for an input of `height` by `width`. */
CVL_API cvl_status cvl_conv2d_grad_input(const cvl_tensor* dy, const cvl_tensor* w, int64_t height, int64_t width,
                                         const cvl_window* window, double alpha, double beta, cvl_tensor** out,
                                         cvl_stream stream);
/** Unless `sum_width` is zero, each square of that many output positions a side has a gradient of its own, and the
 *  squares' rows and columns are two more axes in front. */
CVL_API cvl_status cvl_conv2d_grad_weight(const cvl_tensor* x, const cvl_tensor* dy, int64_t kernel_height,
                                          int64_t kernel_width, int64_t sum_width, const cvl_window* window,
                                          double alpha, double beta, cvl_tensor** out, cvl_stream stream);
/** The same three with filters for each output position. `bias` has one value a channel. */
CVL_API cvl_status cvl_local2d(const cvl_tensor* x, const cvl_tensor* w, const cvl_tensor* bias,
                               const cvl_window* window, double alpha, double beta, cvl_tensor** out,
                               cvl_stream stream);
CVL_API cvl_status cvl_local2d_grad_input(const cvl_tensor* dy, const cvl_tensor* w, int64_t height, int64_t width,
                                          const cvl_window* window, double alpha, double beta, cvl_tensor** out,
                                          cvl_stream stream);
CVL_API cvl_status cvl_local2d_grad_weight(const cvl_tensor* x, const cvl_tensor* dy, int64_t kernel_height,
                                           int64_t kernel_width, const cvl_window* window, double alpha, double beta,
                                           cvl_tensor** out, cvl_stream stream);

/** For T taps and Gd offset groups, `offset` has 2 * Gd * T channels, y before x, and `mask` has Gd * T. `bias` and
 *  `mask` may be null. The groups follow from the shapes. */
CVL_API cvl_status cvl_deform_conv2d(const cvl_tensor* x, const cvl_tensor* offset, const cvl_tensor* w,
                                     const cvl_tensor* bias, const cvl_tensor* mask, const cvl_window* window,
                                     cvl_tensor** out, cvl_stream stream);
/** What that multiplies, as [C * T, N, Ho, Wo]. */
CVL_API cvl_status cvl_deform_im2col(const cvl_tensor* x, const cvl_tensor* offset, const cvl_tensor* mask,
                                     int64_t kernel_height, int64_t kernel_width, const cvl_window* window,
                                     cvl_tensor** out, cvl_stream stream);

/** From [N, C, H, W] to [N, C * Kh * Kw, Ho * Wo], in any type. N may be left out. */
CVL_API cvl_status cvl_im2col(const cvl_tensor* x, int64_t kernel_height, int64_t kernel_width,
                              const cvl_window* window, cvl_tensor** out, cvl_stream stream);
/** Adds such columns into pictures of `height` by `width`. As [N, C, Kh, Kw, Ho, Wo] they may have any Ho and Wo, and
 *  what falls outside is dropped. `flip` turns the window by half a circle. */
CVL_API cvl_status cvl_col2im(const cvl_tensor* columns, int64_t height, int64_t width, int64_t kernel_height,
                              int64_t kernel_width, const cvl_window* window, int32_t flip, double beta,
                              cvl_tensor** out, cvl_stream stream);

typedef int32_t cvl_packing;
enum {
  CVL_PACKED_NCHW = 0,
  CVL_PACKED_NHWC = 1,
  CVL_PACKED_NCHW4 = 2, /**< [N, G * B, H, W, 4]: each of G groups of channels is padded to B blocks. */
  CVL_PACKED_NCHW64 = 3
};

/** Integers q that stand for scale * (q - zero_point). Four-bit ones lie in pairs in a uint8 tensor, and each row along
 *  its last axis starts on a byte. */
typedef struct cvl_quantised {
  size_t size; /**< `sizeof(cvl_quantised)` */
  cvl_packing packing;
  cvl_dtype dtype;    /**< CVL_INT8, CVL_UINT8, CVL_INT4, CVL_UINT4 or CVL_INT32; by default the source tensor's. */
  float scale;        /**< By default 1. */
  int32_t zero_point; /**< Zero for the signed types. */
} cvl_quantised;

/** Between CVL_PACKED_NCHW and another packing, in types of one width. Rescaling rounds ties away from zero and
 *  saturates, and padding holds the zero point. The source has `channels` and `width`, and the result has `batch`
 *  pictures; zero for one of these takes what `x` has room for. */
CVL_API cvl_status cvl_relayout(const cvl_tensor* x, const cvl_quantised* from, const cvl_quantised* to, int64_t groups,
                                int64_t channels, int64_t width, int64_t batch, cvl_tensor** out, cvl_stream stream);
/** From [O, I, Kh, Kw] to [O, I / 4, Kh, Kw, 4], with O and I padded by zeros to multiples of 4. An axis of groups may
 *  come first. */
CVL_API cvl_status cvl_relayout_weight(const cvl_tensor* w, cvl_tensor** out, cvl_stream stream);
/** Floats round to the nearest float, ties to even, and truncate and saturate to integers. Integers wrap. */
CVL_API cvl_status cvl_cast(const cvl_tensor* x, cvl_dtype dtype, cvl_tensor** out, cvl_stream stream);

/** As `cvl_tensor_fill`, with one value for each position of axis 1. */
CVL_API cvl_status cvl_fill_channels(const cvl_tensor* out, const cvl_tensor* values, cvl_stream stream);

/* From here to `cvl_softmax` the functions work in place too. */

/** x + alpha * y, broadcast as in NumPy. */
CVL_API cvl_status cvl_add(const cvl_tensor* x, const cvl_tensor* y, double alpha, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_add_scalar(const cvl_tensor* x, double value, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_relu(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_leaky_relu(const cvl_tensor* x, double slope, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_elu(const cvl_tensor* x, double alpha, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_clip(const cvl_tensor* x, double low, double high, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_sigmoid(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_tanh(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_exp(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_silu(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream);
CVL_API cvl_status cvl_mish(const cvl_tensor* x, cvl_tensor** out, cvl_stream stream);

typedef int32_t cvl_activation;
enum { CVL_IDENTITY = 0, CVL_RELU = 1, CVL_SIGMOID = 2, CVL_TANH = 3, CVL_SILU = 4, CVL_MISH = 5 };

/** The activation of x plus one value for each position of axis 1. */
CVL_API cvl_status cvl_bias_activation(const cvl_tensor* x, const cvl_tensor* bias, cvl_activation activation,
                                       cvl_tensor** out, cvl_stream stream);
/** Where `x` and `out` differ in size, the larger is stepped through by the whole ratio of their sides, over the
 *  channels that both have. The other elements of `out` stay as they are. */
CVL_API cvl_status cvl_shortcut(const cvl_tensor* x, double alpha, double beta, const cvl_tensor* out,
                                cvl_stream stream);
/** Of x / temperature. */
CVL_API cvl_status cvl_softmax(const cvl_tensor* x, int32_t axis, double temperature, cvl_tensor** out,
                               cvl_stream stream);

/** Padding never wins, and NaN always does. With `ceil_mode`, a last partial window counts. */
CVL_API cvl_status cvl_max_pool2d(const cvl_tensor* x, int64_t kernel_height, int64_t kernel_width,
                                  const cvl_window* window, int32_t ceil_mode, cvl_tensor** out, cvl_stream stream);

typedef int32_t cvl_resizing;
enum {
  CVL_RESIZE_NEAREST = 0, /**< Row y is the input's row y * its height / `height`, rounded down. */
  CVL_RESIZE_EDGE = 1,    /**< Crops, or repeats the last channel, row and column. */
  CVL_RESIZE_BILINEAR = 2,
  CVL_RESIZE_BILINEAR_ALIGNED_CORNERS = 3
};

/** The result has the first `channels` channels, or for zero all. */
CVL_API cvl_status cvl_resize(const cvl_tensor* x, int64_t channels, int64_t height, int64_t width, cvl_resizing mode,
                              cvl_tensor** out, cvl_stream stream);
/** Repeats each pixel `stride` times each way. */
CVL_API cvl_status cvl_upsample(const cvl_tensor* x, int64_t stride, double alpha, double beta, cvl_tensor** out,
                                cvl_stream stream);
/** Sums each square of `stride` pixels a side. */
CVL_API cvl_status cvl_upsample_grad(const cvl_tensor* dy, int64_t stride, double alpha, double beta, cvl_tensor** out,
                                     cvl_stream stream);
/** YOLOv2's move from space to depth, whose order is not that of ONNX's SpaceToDepth. */
CVL_API cvl_status cvl_reorg(const cvl_tensor* x, int64_t stride, cvl_tensor** out, cvl_stream stream);

/* Custom operators */

/** This struct never changes. An input that is left out has the dtype 0. */
typedef struct cvl_tensor_type {
  cvl_dtype dtype;
  int32_t rank;
  int64_t shape[CVL_MAX_RANK];
} cvl_tensor_type;

/** Fills in the outputs' types. It is called whenever a plan is made. */
typedef cvl_status (*cvl_shape_fn)(void* user, const cvl_attributes* attributes, const cvl_tensor_type* inputs,
                                   size_t input_count, cvl_tensor_type* outputs, size_t output_count);
/** Writes the outputs, which start uninitialised, or on a GPU queues that on `stream`. The tensors are row-major, have
 *  the types that the shape rule saw whatever the model's precision, and are good for this call only. An input that is
 *  left out is null. */
typedef cvl_status (*cvl_compute_fn)(void* user, const cvl_attributes* attributes, const cvl_tensor* const* inputs,
                                     size_t input_count, const cvl_tensor* const* outputs, size_t output_count,
                                     cvl_stream stream);

/** Zero it, then set `struct_size` to its `sizeof`. Many threads may call the functions at once. */
typedef struct cvl_operator {
  size_t struct_size;
  void* user;
  cvl_release_fn release;
  cvl_shape_fn shape_rule;
  cvl_compute_fn cpu; /**< Either may be null. This one also serves a layer whose inputs are all constant. */
  cvl_compute_fn cuda;
} cvl_operator;

/** Layers that are loaded or added from now on, in the whole process, use this operator for `name`. In an ONNX file
 *  that is "domain.Type", or "Type" in the default domain. It replaces any other, built-in ones too. */
CVL_API cvl_status cvl_operator_register(const char* name, const cvl_operator* definition);
/** Models and graphs that already use the operator keep it. */
CVL_API cvl_status cvl_operator_unregister(const char* name);

#ifdef __cplusplus
}
#endif

#endif
