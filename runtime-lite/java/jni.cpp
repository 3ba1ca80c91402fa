// The native half of vkc/Native.java. A failed call leaves an exception pending.
#include <jni.h>

#include <cstring>

#include "vkc/runtime.h"

#define VKC_JNI(Result, name, ...)                                                                 \
  extern "C" JNIEXPORT Result JNICALL Java_vkc_Native_##name([[maybe_unused]] JNIEnv* env, jclass, \
                                                             __VA_ARGS__)

namespace {

template <typename T>
T* as(jlong handle) {
  return reinterpret_cast<T*>(static_cast<intptr_t>(handle));
}

// These two give null, with an exception pending, if there is no memory or one is pending already.
jbyteArray bytesOf(JNIEnv* env, const char* text) {
  const auto size = static_cast<jsize>(std::strlen(text));
  jbyteArray array = env->ExceptionCheck() ? nullptr : env->NewByteArray(size);
  if (array) env->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(text));
  return array;
}

jlongArray longsOf(JNIEnv* env, const int64_t* values, uint32_t count) {
  const auto size = static_cast<jsize>(count);
  jlongArray array = env->ExceptionCheck() ? nullptr : env->NewLongArray(size);
  if (array) env->SetLongArrayRegion(array, 0, size, reinterpret_cast<const jlong*>(values));
  return array;
}

template <typename... Arguments>
jobject construct(JNIEnv* env, const char* name, const char* signature, Arguments... arguments) {
  jclass type = env->ExceptionCheck() ? nullptr : env->FindClass(name);
  jmethodID constructor = type ? env->GetMethodID(type, "<init>", signature) : nullptr;
  return constructor ? env->NewObject(type, constructor, arguments...) : nullptr;
}

void check(JNIEnv* env, vkc_status status) {
  if (status == VKC_OK) return;
  jobject failure = construct(env, "vkc/VkcException", "(I[B)V", static_cast<jint>(status),
                              bytesOf(env, vkc_last_error()));
  if (failure) env->Throw(static_cast<jthrowable>(failure));
}

/// Calls a function of the C API whose last parameter receives a handle.
template <typename T, typename Create, typename... Arguments>
jlong make(JNIEnv* env, Create create, Arguments... arguments) {
  T* made = nullptr;
  if (!env->ExceptionCheck()) check(env, create(arguments..., &made));
  return reinterpret_cast<intptr_t>(made);
}

/// What Native.encode made, which may be null.
class Text {
 public:
  Text(JNIEnv* env, jbyteArray array)
      : env_(env),
        array_(array),
        bytes_(array ? env->GetByteArrayElements(array, nullptr) : nullptr) {}
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  ~Text() {
    if (bytes_) env_->ReleaseByteArrayElements(array_, bytes_, JNI_ABORT);
  }

  const char* get() const { return reinterpret_cast<const char*>(bytes_); }

 private:
  JNIEnv* env_;
  jbyteArray array_;
  jbyte* bytes_;
};

size_t sizeOf(JNIEnv* env, jobject buffer) { return env->GetDirectBufferCapacity(buffer); }

}  // namespace

VKC_JNI(jlong, createContext, jbyteArray device) {
  const Text name(env, device);
  vkc_context_options options = vkc_context_options_default();
  options.device = name.get();
  return make<vkc_context>(env, vkc_context_create, &options);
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

VKC_JNI(jlong, load, jlong context, jlong bundle, jbyteArray pipelineCache) {
  const Text path(env, pipelineCache);
  vkc_model_options options = vkc_model_options_default();
  options.pipeline_cache_path = path.get();
  return make<vkc_model>(env, vkc_model_load, as<vkc_context>(context), as<vkc_bundle>(bundle),
                         &options);
}

VKC_JNI(void, destroyModel, jlong model) { vkc_model_destroy(as<vkc_model>(model)); }

VKC_JNI(jbyteArray, programName, jlong model) {
  return bytesOf(env, vkc_model_program_name(as<vkc_model>(model)));
}

VKC_JNI(void, reset, jlong model) { check(env, vkc_model_reset(as<vkc_model>(model))); }

VKC_JNI(jlong, findMethod, jlong model, jbyteArray name) {
  return make<vkc_method>(env, vkc_model_find_method, as<vkc_model>(model), Text(env, name).get());
}

VKC_JNI(jint, count, jlong method, jboolean inputs) {
  const auto count = inputs ? vkc_method_input_count : vkc_method_output_count;
  return static_cast<jint>(count(as<vkc_method>(method)));
}

VKC_JNI(jobject, describe, jlong method, jboolean input, jint index) {
  const auto find = input ? vkc_method_input : vkc_method_output;
  const vkc_tensor_info& info = *find(as<vkc_method>(method), index);
  return construct(env, "vkc/TensorInfo", "([BI[J[JJ)V", bytesOf(env, info.name),
                   static_cast<jint>(info.dtype), longsOf(env, info.shape, info.rank),
                   longsOf(env, info.max_shape, info.rank), static_cast<jlong>(info.byte_size));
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

VKC_JNI(void, run, jlong method) { check(env, vkc_method_run(as<vkc_method>(method))); }

VKC_JNI(void, getOutput, jlong method, jint index, jobject data) {
  check(env, vkc_method_get_output(as<vkc_method>(method), index, env->GetDirectBufferAddress(data),
                                   sizeOf(env, data)));
}
