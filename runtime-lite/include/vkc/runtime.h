/* runtime-lite: replays a bundle made by `vkc compile` on a Vulkan GPU.
 *
 * A context is a GPU, a bundle is a checked file, a model is a bundle loaded onto a context, and a
 * method is one of a model's entry points. A model keeps its context and bundle alive, so the three
 * may be released in any order.
 *
 * Contexts and bundles may be used by any number of threads at once. A model and its methods may
 * be used by one thread at a time, but for vkc_model_cancel.
 */
#ifndef VKC_RUNTIME_H_
#define VKC_RUNTIME_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef VKC_API
#define VKC_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: the checks are made for C++. */

/* ---- Errors ---- */

typedef enum vkc_status {
  VKC_OK = 0,
  /* A wrong call, or an input that the model does not accept. */
  VKC_ERROR_INVALID_ARGUMENT = 1,
  /* The file could not be opened or read. */
  VKC_ERROR_IO = 2,
  /* The file is damaged, too new, or not a bundle. */
  VKC_ERROR_INVALID_BUNDLE = 3,
  /* There is no Vulkan 1.1 driver, or no such GPU. */
  VKC_ERROR_NO_DEVICE = 4,
  /* The GPU lacks something that each of the bundle's programs needs. */
  VKC_ERROR_UNSUPPORTED = 5,
  VKC_ERROR_OUT_OF_MEMORY = 6,
  /* Destroy the context and its models, and start again. */
  VKC_ERROR_DEVICE_LOST = 7,
  /* The driver failed in some other way, such as in compiling a shader. */
  VKC_ERROR_DRIVER = 8,
  /* The run has not finished yet. Wait again. */
  VKC_ERROR_TIMEOUT = 9,
  /* The GPU got the bundle's known answers wrong. */
  VKC_ERROR_SELF_TEST = 10,
  /* The app stopped the load or the run. */
  VKC_ERROR_CANCELLED = 11,
  /* A conversation has no room for more tokens. Only vkc/chat.h gives it. */
  VKC_ERROR_CONTEXT_FULL = 12,
  VKC_STATUS_MAX_ENUM = 0x7fffffff
} vkc_status;

/* Why this thread's last failed call failed. Valid until the thread's next call. */
VKC_API const char* vkc_last_error(void);

/* The library's version, such as "0.1.0". */
VKC_API const char* vkc_version(void);

/* ---- Contexts ---- */

typedef struct vkc_context vkc_context;

typedef enum vkc_log_level {
  /* A choice that was made, such as of a program. */
  VKC_LOG_INFO = 0,
  /* A fault that was worked around, such as a damaged pipeline cache. */
  VKC_LOG_WARNING = 1,
  VKC_LOG_LEVEL_MAX_ENUM = 0x7fffffff
} vkc_log_level;

typedef struct vkc_context_options {
  /* Set by vkc_context_options_default. It lets later versions add fields. */
  size_t struct_size;
  /* A GPU's index, such as "1", or part of its name. NULL takes the likeliest to be fast. If no GPU
   * matches, the error lists them all. */
  const char* device;
  /* May be NULL. Called on the thread of the call that has something to say. */
  void (*log)(void* user_data, vkc_log_level level, const char* message);
  void* log_user_data;
  /* Ask the driver for the statistics that vkc_method_profile gives. Loading may be slower. An
   * app's own device has none. */
  bool pipeline_statistics;
} vkc_context_options;

static inline vkc_context_options vkc_context_options_default(void) {
  vkc_context_options options = {sizeof(vkc_context_options), NULL, NULL, NULL, false};
  return options;
}

/* `options` may be NULL. */
VKC_API vkc_status vkc_context_create(const vkc_context_options* options,
                                      vkc_context** out_context);
/* Accepts NULL. Call it before the process exits: some drivers crash in a static destructor. */
VKC_API void vkc_context_destroy(vkc_context* context);
VKC_API const char* vkc_context_device_name(const vkc_context* context);

/* ---- Bundles ---- */

typedef struct vkc_bundle vkc_bundle;

/* Opening checks all but the weights, which it does not read. It needs no GPU. `path` is UTF-8. */
VKC_API vkc_status vkc_bundle_open_file(const char* path, vkc_bundle** out_bundle);
/* The bytes need no alignment. They must outlive the bundle and the models loaded from it. */
VKC_API vkc_status vkc_bundle_open_memory(const void* data, size_t size, vkc_bundle** out_bundle);
/* Opens part of a file, such as an uncompressed APK asset. The caller may close `fd` afterwards. */
VKC_API vkc_status vkc_bundle_open_fd(int fd, uint64_t offset, uint64_t size,
                                      vkc_bundle** out_bundle);
/* Accepts NULL. */
VKC_API void vkc_bundle_close(vkc_bundle* bundle);

/* Reads all the weights and compares their checksums, as is wise once after a download. */
VKC_API vkc_status vkc_bundle_check_weights(const vkc_bundle* bundle);
/* VKC_OK if the GPU meets the needs of one of the bundle's programs. Loads nothing. */
VKC_API vkc_status vkc_bundle_check_support(const vkc_bundle* bundle, const vkc_context* context);

/* The bundle's checked FlatBuffer, for a tool that reads it with schema/bundle.fbs. The bundle owns
 * it. `out_size` may be NULL. */
VKC_API const void* vkc_bundle_metadata(const vkc_bundle* bundle, size_t* out_size);

/* A bundle carries bytes by key for the app, from vkc.export or `vkc compile --metadata`. This
 * gives their keys in order, and NULL after the last. */
VKC_API const char* vkc_bundle_metadata_key(const vkc_bundle* bundle, uint32_t index);
/* Gives the size of the bytes under `key`. Unless `data` is NULL, it also copies them there, where
 * there is room for `capacity`, and compares their checksum. `out_size` may be NULL. */
VKC_API vkc_status vkc_bundle_read_metadata(const vkc_bundle* bundle, const char* key, void* data,
                                            size_t capacity, size_t* out_size);

/* ---- Models ---- */

typedef struct vkc_model vkc_model;
typedef struct vkc_method vkc_method;

typedef struct vkc_model_options {
  /* Set by vkc_model_options_default. It lets later versions add fields. */
  size_t struct_size;
  /* A file for this model's compiled pipelines, which makes later loads faster; NULL for none. One
   * that is missing, stale or damaged is replaced. */
  const char* pipeline_cache_path;
  /* How often to run each known answer of a bundle made with `--self-test`; 0 for never. Repeats
   * must agree bit for bit. */
  uint32_t self_test_runs;
  /* Wait by spinning instead of sleeping: a little faster, and hard on a battery. */
  bool poll;
  /* The most GPU time that one submission should take; 0 for no limit. With a budget, a run is cut
   * between dispatches, by the times that earlier runs measured. Each part is submitted when the
   * one before has finished, so other work on the GPU waits for one part at most. The run then
   * advances only inside vkc_method_run and vkc_method_wait, and the model has one run at a time.
   */
  uint64_t submission_budget_ns;
  /* May be NULL. Called on the loading thread with a fraction that rises to 1. If it returns false,
   * the load fails with VKC_ERROR_CANCELLED. */
  bool (*progress)(void* user_data, float fraction);
  void* progress_user_data;
} vkc_model_options;

static inline vkc_model_options vkc_model_options_default(void) {
  vkc_model_options options = {sizeof(vkc_model_options), NULL, 1, false, 0, NULL, NULL};
  return options;
}

/* Loads the first program that suits the GPU, builds, and passes its self-test. `options` may be
 * NULL. */
VKC_API vkc_status vkc_model_load(vkc_context* context, vkc_bundle* bundle,
                                  const vkc_model_options* options, vkc_model** out_model);
/* Cancels as vkc_model_cancel does, waits for the GPU, and destroys the methods too. Accepts NULL.
 */
VKC_API void vkc_model_destroy(vkc_model* model);
/* The program that was chosen, such as "portable/subgroup32". */
VKC_API const char* vkc_model_program_name(const vkc_model* model);
/* The GPU memory that the model and its methods have allocated. */
VKC_API uint64_t vkc_model_memory_bytes(const vkc_model* model);
/* Gives the state, such as a KV cache, the values that it had at load. */
VKC_API vkc_status vkc_model_reset(vkc_model* model);
/* Starts the model's random numbers, if it draws any, from `seed`. So does each later reset. A
 * model or a fork starts from the seed 0. The rest of the state is left as it is. */
VKC_API vkc_status vkc_model_seed(vkc_model* model, uint64_t seed);
/* Stops the run in progress at the end of its current submission, and returns at once. Any thread
 * may call it. The run's wait gives VKC_ERROR_CANCELLED, unless all of it had been submitted, as it
 * has without a `submission_budget_ns` or sizes that come from data. If the run had begun to write
 * the state, further runs are refused until vkc_model_reset; otherwise the state is as it was.
 * Accepts NULL. */
VKC_API void vkc_model_cancel(vkc_model* model);

VKC_API uint32_t vkc_model_method_count(const vkc_model* model);
/* NULL if `index` is out of range. The model owns its methods. */
VKC_API vkc_method* vkc_model_method(vkc_model* model, uint32_t index);
/* A NULL `name` finds the only method, or else the one named "forward". */
VKC_API vkc_status vkc_model_find_method(vkc_model* model, const char* name,
                                         vkc_method** out_method);

/* ---- States ---- */

/* Makes a second model that shares the weights, pipelines, scratch memory and options of `model`.
 * It has methods of its own, and a state of its own that starts as at load. Only those count in its
 * vkc_model_memory_bytes. One thread at a time may use a model or any of its forks, but they may be
 * destroyed in any order. */
VKC_API vkc_status vkc_model_fork(vkc_model* model, vkc_model** out_model);
/* Gives `model` the state of `source`, which has the same bundle and context, as a fork does. */
VKC_API vkc_status vkc_model_copy_state(vkc_model* model, vkc_model* source);
/* The size of a saved state. */
VKC_API uint64_t vkc_model_state_bytes(const vkc_model* model);
/* Copies the state, as the runs submitted so far leave it, to `data`, which has room for `size`. */
VKC_API vkc_status vkc_model_save_state(vkc_model* model, void* data, size_t size);
/* Bytes that are damaged, or come from another bundle, are refused and change nothing. */
VKC_API vkc_status vkc_model_restore_state(vkc_model* model, const void* data, size_t size);

/* ---- Methods ---- */

typedef enum vkc_dtype {
  VKC_DTYPE_FLOAT32 = 0,
  VKC_DTYPE_FLOAT16 = 1,
  VKC_DTYPE_FLOAT64 = 2,
  /* One byte, 0 or 1. */
  VKC_DTYPE_BOOL = 3,
  VKC_DTYPE_UINT8 = 4,
  VKC_DTYPE_INT8 = 5,
  VKC_DTYPE_INT16 = 6,
  VKC_DTYPE_INT32 = 7,
  VKC_DTYPE_INT64 = 8,
  VKC_DTYPE_MAX_ENUM = 0x7fffffff
} vkc_dtype;

/* The name that numpy uses, such as "float32". NULL for an unknown type. */
VKC_API const char* vkc_dtype_name(vkc_dtype dtype);

/* An input or output: dense and row-major. The method owns it and keeps it up to date. */
typedef struct vkc_tensor_info {
  const char* name;
  vkc_dtype dtype;
  uint32_t rank;
  /* An input's as it was last set, and an output's in the last run. Both start as `max_shape`. */
  const int64_t* shape;
  const int64_t* max_shape;
  /* The size of `shape`, in elements and in bytes of `dtype`. */
  size_t element_count;
  size_t byte_size;
  /* The name as the model's source spells it, where that is not `name`. Otherwise NULL. */
  const char* alias;
  /* The bytes of an element in the GPU's memory: 4, or under `--narrow-io` those of a `dtype` that
   * has fewer. */
  uint32_t gpu_element_size;
  /* It is an input that takes a picture, through vkc/image.h. */
  bool is_image;
} vkc_tensor_info;

VKC_API const char* vkc_method_name(const vkc_method* method);
VKC_API uint32_t vkc_method_input_count(const vkc_method* method);
VKC_API uint32_t vkc_method_output_count(const vkc_method* method);
/* NULL if `index` is out of range. */
VKC_API const vkc_tensor_info* vkc_method_input(const vkc_method* method, uint32_t index);
VKC_API const vkc_tensor_info* vkc_method_output(const vkc_method* method, uint32_t index);

/* Gives an input with dynamic dimensions its shape. A new shape needs new data. */
VKC_API vkc_status vkc_method_set_input_shape(vkc_method* method, uint32_t index,
                                              const int64_t* shape, uint32_t rank);
/* Copies an input, which then serves every run until it is set again. `size` is in bytes and must
 * fit the shape exactly. `dtype` is the input's own, or float64 for any floating input, or int64
 * for any signed integer one. The GPU has 32 bits, and a value that does not fit is an error. */
VKC_API vkc_status vkc_method_set_input(vkc_method* method, uint32_t index, vkc_dtype dtype,
                                        const void* data, size_t size);
/* The same from padded rows, which have `row_bytes` each and start `row_stride` bytes apart. A row
 * is one or more of the last dimensions. `size` need only reach the end of the last row. */
VKC_API vkc_status vkc_method_set_input_rows(vkc_method* method, uint32_t index, vkc_dtype dtype,
                                             const void* data, size_t size, size_t row_bytes,
                                             size_t row_stride);

/* Submits and waits. */
VKC_API vkc_status vkc_method_run(vkc_method* method);
/* Starts a run. Until a wait sees it finish, the method's inputs and outputs are the GPU's. Runs of
 * a model's methods happen in the order of submission. A method with sizes or branches that come
 * from data runs in parts, as under a `submission_budget_ns`. */
VKC_API vkc_status vkc_method_submit(vkc_method* method);

#define VKC_WAIT_FOREVER UINT64_MAX

/* Gives the run's result, or VKC_ERROR_TIMEOUT. A `timeout_ns` of 0 only asks. */
VKC_API vkc_status vkc_method_wait(vkc_method* method, uint64_t timeout_ns);

/* Copies an output of the last run, in its own type, to `data`, which has room for `size` bytes. */
VKC_API vkc_status vkc_method_get_output(vkc_method* method, uint32_t index, void* data,
                                         size_t size);
/* The same into padded rows, as vkc_method_set_input_rows has them. The padding is not written. */
VKC_API vkc_status vkc_method_get_output_rows(vkc_method* method, uint32_t index, void* data,
                                              size_t size, size_t row_bytes, size_t row_stride);

/* These give the memory that the GPU itself uses, which saves a copy. It is valid for the method's
 * life, and has room for `max_shape`. Its elements are float for the floating types and int32_t for
 * the rest; but if `gpu_element_size` is less than 4, they are of the tensor's own type. An input's
 * memory may be very slow to read. */
VKC_API vkc_status vkc_method_map_input(vkc_method* method, uint32_t index, void** out_data);
VKC_API vkc_status vkc_method_map_output(vkc_method* method, uint32_t index, const void** out_data);

/* ---- Profiling ---- */

/* One of the driver's figures for a pipeline, such as its registers, under the driver's name. */
typedef struct vkc_pipeline_statistic {
  const char* name;
  double value;
} vkc_pipeline_statistic;

/* One dispatch of a profile. The strings are for people, and may be empty but not NULL. */
typedef struct vkc_dispatch_profile {
  /* The GPU's time in each of the runs. NULL if the GPU has no timestamps. */
  const double* times_ns;
  /* The kernel and its configuration. */
  const char* pipeline;
  /* The submodule of the model that it comes from, such as "layer1.0.conv2". */
  const char* module_path;
  /* The tensor that it writes: its number, type, shape and layout. */
  const char* result;
  /* The model's operators that it computes. */
  const char* const* operators;
  uint32_t operator_count;
  /* None, unless the context was created with `pipeline_statistics` and the driver has them. */
  uint32_t statistic_count;
  const vkc_pipeline_statistic* statistics;
  /* Arithmetic and memory traffic, at the largest shape. */
  uint64_t flops;
  uint64_t bytes;
  uint64_t workgroups;
  uint32_t workgroup_size;
} vkc_dispatch_profile;

/* Repeats the method's last run, which must have succeeded, `runs` times with a barrier after every
 * dispatch. Each repeat updates the state, as a run does. Then calls `report` for each dispatch in
 * order, with a profile that is valid during that call. */
VKC_API vkc_status vkc_method_profile(vkc_method* method, uint32_t runs,
                                      void (*report)(void* user_data,
                                                     const vkc_dispatch_profile* dispatch),
                                      void* user_data);

/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
