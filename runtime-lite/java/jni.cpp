// The native half of vkc/Native.java. A failed call leaves an exception pending.
#include <jni.h>

#include <cstring>

#include "jni_support.h"
#include "vkc/image.h"
#include "vkc/runtime.h"

#ifdef __ANDROID__
#include <android/hardware_buffer_jni.h>

#include "vkc/camera.h"
#endif

#define VKC_JNI(Result, name, ...)                            \
  extern "C" JNIEXPORT Result JNICALL Java_vkc_Native_##name( \
      [[maybe_unused]] JNIEnv* env, [[maybe_unused]] jclass native, __VA_ARGS__)

using namespace vkc::jni;

namespace {

void check(JNIEnv* env, vkc_status status) {
  if (status != VKC_OK) throwFailure(env, status, vkc_last_error());
}

/// Calls a function of the C API whose last parameter receives a handle.
template <typename T, typename Create, typename... Arguments>
jlong make(JNIEnv* env, Create create, Arguments... arguments) {
  T* made = nullptr;
  if (!env->ExceptionCheck()) check(env, create(arguments..., &made));
  return reinterpret_cast<intptr_t>(made);
}

size_t sizeOf(JNIEnv* env, jobject buffer) { return env->GetDirectBufferCapacity(buffer); }

/// The Java listeners of the call that this thread is in, either of which may be null. The runtime
/// logs only while it creates a context or loads a model, so no reference need outlive the call.
class Listeners {
 public:
  Listeners(JNIEnv* env, jclass native, jobject log, jobject progress)
      : env_(env), native_(native), log_(log), progress_(progress), outer_(current) {
    current = this;
  }
  Listeners(const Listeners&) = delete;
  Listeners& operator=(const Listeners&) = delete;
  ~Listeners() { current = outer_; }

  static void log(void*, vkc_log_level level, const char* message) {
    if (!current || !current->log_) return;
    JNIEnv* env = current->env_;
    jmethodID method = current->find("log", "(Lvkc/Gpu$Log;Z[B)V");
    jbyteArray text = bytesOf(env, message);
    if (!text) return;
    env->CallStaticVoidMethod(current->native_, method, current->log_,
                              static_cast<jboolean>(level == VKC_LOG_WARNING), text);
    env->DeleteLocalRef(text);
  }

  /// An exception from either listener cancels the load.
  static bool report(void*, float fraction) {
    JNIEnv* env = current->env_;
    bool goOn = true;
    jmethodID method = current->find("report", "(Lvkc/LoadOptions$Progress;F)Z");
    if (method && current->progress_) {
      goOn = env->CallStaticBooleanMethod(current->native_, method, current->progress_, fraction);
    }
    return !env->ExceptionCheck() && goOn;
  }

 private:
  jmethodID find(const char* name, const char* signature) const {
    return env_->ExceptionCheck() ? nullptr : env_->GetStaticMethodID(native_, name, signature);
  }

  static inline thread_local const Listeners* current = nullptr;
  JNIEnv* env_;
  jclass native_;
  jobject log_;
  jobject progress_;
  const Listeners* outer_;
};

/// Calls `use` with the elements of a primitive array, which it must not keep.
template <typename Use>
void withElements(JNIEnv* env, jarray array, jint releaseMode, const Use& use) {
  void* elements = env->GetPrimitiveArrayCritical(array, nullptr);
  if (!elements) return;
  const vkc_status status = use(elements);
  env->ReleasePrimitiveArrayCritical(array, elements, releaseMode);
  check(env, status);
}

const vkc_tensor_info* tensorOf(jlong method, bool input, jint index) {
  return (input ? vkc_method_input : vkc_method_output)(as<vkc_method>(method), index);
}

/// From Frame.numbers.
vkc_image imageOf(JNIEnv* env, jintArray array) {
  struct {
    jint format, width, height, colorSpace, rotation, mirror, rowStrides[3], pixelStrides[3];
  } numbers = {};
  env->GetIntArrayRegion(array, 0, sizeof numbers / sizeof(jint),
                         reinterpret_cast<jint*>(&numbers));
  vkc_image image = {sizeof image, static_cast<vkc_image_format>(numbers.format)};
  image.width = numbers.width;
  image.height = numbers.height;
  image.color_space = static_cast<vkc_color_space>(numbers.colorSpace);
  image.rotation = numbers.rotation;
  image.mirror = numbers.mirror != 0;
  for (int i = 0; i < 3; ++i) {
    image.planes[i].row_stride = numbers.rowStrides[i];
    image.planes[i].pixel_stride = numbers.pixelStrides[i];
  }
  return image;
}

}  // namespace

VKC_JNI(jlong, createContext, jbyteArray device, jobject log) {
  const Listeners listeners(env, native, log, nullptr);
  const Text name(env, device);
  vkc_context_options options = vkc_context_options_default();
  options.device = name.get();
  options.log = Listeners::log;
  const jlong context = make<vkc_context>(env, vkc_context_create, &options);
  if (env->ExceptionCheck()) vkc_context_destroy(as<vkc_context>(context));
  return context;
}

VKC_JNI(void, destroyContext, jlong context) { vkc_context_destroy(as<vkc_context>(context)); }

VKC_JNI(jbyteArray, deviceName, jlong context) {
  return bytesOf(env, vkc_context_device_name(as<vkc_context>(context)));
}

VKC_JNI(jlong, openFile, jbyteArray path) {
  return make<vkc_bundle>(env, vkc_bundle_open_file, Text(env, path).get());
}

VKC_JNI(jlong, openFd, jint fd, jlong offset, jlong size) {
  return make<vkc_bundle>(env, vkc_bundle_open_fd, fd, offset, size);
}

VKC_JNI(jlong, openMemory, jobject bytes) {
  return make<vkc_bundle>(env, vkc_bundle_open_memory, env->GetDirectBufferAddress(bytes),
                          sizeOf(env, bytes));
}

VKC_JNI(void, closeBundle, jlong bundle) { vkc_bundle_close(as<vkc_bundle>(bundle)); }

VKC_JNI(void, checkWeights, jlong bundle) {
  check(env, vkc_bundle_check_weights(as<vkc_bundle>(bundle)));
}

VKC_JNI(void, checkSupport, jlong bundle, jlong context) {
  check(env, vkc_bundle_check_support(as<vkc_bundle>(bundle), as<vkc_context>(context)));
}

VKC_JNI(jbyteArray, metadataKey, jlong bundle, jint index) {
  const char* key = vkc_bundle_metadata_key(as<vkc_bundle>(bundle), index);
  return key ? bytesOf(env, key) : nullptr;
}

VKC_JNI(jbyteArray, metadata, jlong handle, jbyteArray name) {
  const Text key(env, name);
  const vkc_bundle* bundle = as<vkc_bundle>(handle);
  size_t size = 0;
  if (!env->ExceptionCheck())
    check(env, vkc_bundle_read_metadata(bundle, key.get(), nullptr, 0, &size));
  if (size > INT32_MAX) throwFailure(env, VKC_ERROR_OUT_OF_MEMORY, "the metadata is over 2 GiB");
  jbyteArray array = env->ExceptionCheck() ? nullptr : env->NewByteArray(static_cast<jsize>(size));
  if (!array) return nullptr;
  withElements(env, array, 0, [&](void* elements) {
    return vkc_bundle_read_metadata(bundle, key.get(), elements, size, nullptr);
  });
  return array;
}

VKC_JNI(jlong, load, jlong context, jlong bundle, jbyteArray pipelineCache, jint selfTestRuns,
        jboolean poll, jlong submissionBudgetNs, jobject progress, jobject log) {
  const Listeners listeners(env, native, log, progress);
  const Text path(env, pipelineCache);
  vkc_model_options options = vkc_model_options_default();
  options.pipeline_cache_path = path.get();
  options.self_test_runs = selfTestRuns;
  options.poll = poll;
  options.submission_budget_ns = submissionBudgetNs;
  options.progress = Listeners::report;
  const jlong model = make<vkc_model>(env, vkc_model_load, as<vkc_context>(context),
                                      as<vkc_bundle>(bundle), &options);
  if (env->ExceptionCheck()) vkc_model_destroy(as<vkc_model>(model));
  return model;
}

VKC_JNI(void, destroyModel, jlong model) { vkc_model_destroy(as<vkc_model>(model)); }

VKC_JNI(jbyteArray, programName, jlong model) {
  return bytesOf(env, vkc_model_program_name(as<vkc_model>(model)));
}

VKC_JNI(void, reset, jlong model) { check(env, vkc_model_reset(as<vkc_model>(model))); }

VKC_JNI(void, seed, jlong model, jlong seed) {
  check(env, vkc_model_seed(as<vkc_model>(model), static_cast<uint64_t>(seed)));
}

VKC_JNI(void, cancel, jlong model) { vkc_model_cancel(as<vkc_model>(model)); }

VKC_JNI(jlong, fork, jlong model) {
  return make<vkc_model>(env, vkc_model_fork, as<vkc_model>(model));
}

VKC_JNI(void, copyState, jlong model, jlong source) {
  check(env, vkc_model_copy_state(as<vkc_model>(model), as<vkc_model>(source)));
}

VKC_JNI(jlong, stateBytes, jlong model) {
  return static_cast<jlong>(vkc_model_state_bytes(as<vkc_model>(model)));
}

VKC_JNI(void, saveState, jlong model, jobject data) {
  check(env, vkc_model_save_state(as<vkc_model>(model), env->GetDirectBufferAddress(data),
                                  sizeOf(env, data)));
}

VKC_JNI(void, restoreState, jlong model, jobject data) {
  check(env, vkc_model_restore_state(as<vkc_model>(model), env->GetDirectBufferAddress(data),
                                     sizeOf(env, data)));
}

VKC_JNI(jlong, memoryBytes, jlong model) {
  return static_cast<jlong>(vkc_model_memory_bytes(as<vkc_model>(model)));
}

VKC_JNI(jint, methodCount, jlong model) {
  return static_cast<jint>(vkc_model_method_count(as<vkc_model>(model)));
}

VKC_JNI(jbyteArray, methodName, jlong model, jint index) {
  return bytesOf(env, vkc_method_name(vkc_model_method(as<vkc_model>(model), index)));
}

VKC_JNI(jlong, findMethod, jlong model, jbyteArray name) {
  return make<vkc_method>(env, vkc_model_find_method, as<vkc_model>(model), Text(env, name).get());
}

VKC_JNI(jint, count, jlong method, jboolean inputs) {
  const auto count = inputs ? vkc_method_input_count : vkc_method_output_count;
  return static_cast<jint>(count(as<vkc_method>(method)));
}

VKC_JNI(jobject, describe, jlong method, jboolean input, jint index) {
  const vkc_tensor_info& info = *tensorOf(method, input, index);
  return construct(env, "vkc/TensorInfo", "([B[BI[J[JJIZ)V", bytesOf(env, info.name),
                   info.alias ? bytesOf(env, info.alias) : nullptr, static_cast<jint>(info.dtype),
                   longsOf(env, info.shape, info.rank), longsOf(env, info.max_shape, info.rank),
                   static_cast<jlong>(info.byte_size), static_cast<jint>(info.gpu_element_size),
                   static_cast<jboolean>(info.is_image));
}

VKC_JNI(jint, typeOf, jlong method, jboolean input, jint index) {
  const vkc_tensor_info* info = tensorOf(method, input, index);
  return info ? static_cast<jint>(info->dtype) : -1;
}

VKC_JNI(void, setInputShape, jlong method, jint index, jlongArray shape) {
  jlong* extents = env->GetLongArrayElements(shape, nullptr);
  if (!extents) return;
  check(env, vkc_method_set_input_shape(as<vkc_method>(method), index,
                                        reinterpret_cast<const int64_t*>(extents),
                                        env->GetArrayLength(shape)));
  env->ReleaseLongArrayElements(shape, extents, JNI_ABORT);
}

VKC_JNI(void, setInput, jlong method, jint index, jint dtype, jobject data) {
  check(env, vkc_method_set_input(as<vkc_method>(method), index, static_cast<vkc_dtype>(dtype),
                                  env->GetDirectBufferAddress(data), sizeOf(env, data)));
}

VKC_JNI(void, setInputArray, jlong method, jint index, jint dtype, jarray array, jlong bytes) {
  withElements(env, array, JNI_ABORT, [&](const void* elements) {
    return vkc_method_set_input(as<vkc_method>(method), index, static_cast<vkc_dtype>(dtype),
                                elements, bytes);
  });
}

VKC_JNI(void, setInputRows, jlong method, jint index, jint dtype, jobject data, jint rowBytes,
        jint rowStride) {
  check(env, vkc_method_set_input_rows(as<vkc_method>(method), index, static_cast<vkc_dtype>(dtype),
                                       env->GetDirectBufferAddress(data), sizeOf(env, data),
                                       rowBytes, rowStride));
}

VKC_JNI(void, setImage, jlong method, jint index, jintArray numbers, jobject first, jobject second,
        jobject third) {
  vkc_image image = imageOf(env, numbers);
  if (env->ExceptionCheck()) return;
  const jobject buffers[] = {first, second, third};
  for (int i = 0; i < 3; ++i) {
    if (!buffers[i]) continue;
    image.planes[i].data = env->GetDirectBufferAddress(buffers[i]);
    image.planes[i].size = sizeOf(env, buffers[i]);
  }
  check(env, vkc_method_set_image(as<vkc_method>(method), index, &image));
}

VKC_JNI(jobject, mapImage, jlong method, jint index, jintArray numbers) {
  const vkc_image image = imageOf(env, numbers);
  if (env->ExceptionCheck()) return nullptr;
  void* data = nullptr;
  size_t size = 0;
  check(env, vkc_method_map_image(as<vkc_method>(method), index, &image, &data, &size));
  return env->ExceptionCheck() ? nullptr : env->NewDirectByteBuffer(data, static_cast<jlong>(size));
}

#ifdef __ANDROID__
VKC_JNI(void, setHardwareBuffer, jlong method, jint index, jobject buffer, jint fence,
        jint colorSpace, jint rotation, jboolean mirror) {
  const vkc_hardware_buffer given = {sizeof given, AHardwareBuffer_fromHardwareBuffer(env, buffer),
                                     static_cast<vkc_color_space>(colorSpace),
                                     static_cast<uint32_t>(rotation), mirror != JNI_FALSE};
  check(env, vkc_method_set_hardware_buffer(as<vkc_method>(method), index, &given, fence));
}
#endif

VKC_JNI(void, submit, jlong method) { check(env, vkc_method_submit(as<vkc_method>(method))); }

VKC_JNI(jboolean, await, jlong method, jlong timeoutNs) {
  const vkc_status status =
      vkc_method_wait(as<vkc_method>(method), timeoutNs < 0 ? VKC_WAIT_FOREVER : timeoutNs);
  if (status != VKC_ERROR_TIMEOUT) check(env, status);
  return status == VKC_OK;
}

VKC_JNI(void, getOutput, jlong method, jint index, jobject data) {
  check(env, vkc_method_get_output(as<vkc_method>(method), index, env->GetDirectBufferAddress(data),
                                   sizeOf(env, data)));
}

VKC_JNI(void, getOutputRows, jlong method, jint index, jobject data, jint rowBytes,
        jint rowStride) {
  check(env,
        vkc_method_get_output_rows(as<vkc_method>(method), index, env->GetDirectBufferAddress(data),
                                   sizeOf(env, data), rowBytes, rowStride));
}

VKC_JNI(void, getOutputArray, jlong method, jint index, jarray array, jlong bytes) {
  withElements(env, array, 0, [&](void* elements) {
    return vkc_method_get_output(as<vkc_method>(method), index, elements, bytes);
  });
}

VKC_JNI(jobject, map, jlong method, jboolean input, jint index) {
  void* writable = nullptr;
  const void* readable = nullptr;
  check(env, input ? vkc_method_map_input(as<vkc_method>(method), index, &writable)
                   : vkc_method_map_output(as<vkc_method>(method), index, &readable));
  if (env->ExceptionCheck()) return nullptr;
  const vkc_tensor_info& info = *tensorOf(method, input, index);
  jlong bytes = info.gpu_element_size;
  for (uint32_t i = 0; i < info.rank; ++i) bytes *= info.max_shape[i];
  return env->NewDirectByteBuffer(input ? writable : const_cast<void*>(readable), bytes);
}
