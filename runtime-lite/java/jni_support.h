// What the native halves of the Java classes share.
#pragma once

#include <jni.h>

#include <cstring>

#include "vkc/runtime.h"

namespace vkc::jni {

template <typename T>
T* as(jlong handle) {
  return reinterpret_cast<T*>(static_cast<intptr_t>(handle));
}

// These give null, with an exception pending, if there is no memory or one is pending already.
inline jbyteArray bytesOf(JNIEnv* env, const char* text, size_t length) {
  const auto size = static_cast<jsize>(length);
  jbyteArray array = env->ExceptionCheck() ? nullptr : env->NewByteArray(size);
  if (array) env->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(text));
  return array;
}

inline jbyteArray bytesOf(JNIEnv* env, const char* text) {
  return bytesOf(env, text, std::strlen(text));
}

inline jlongArray longsOf(JNIEnv* env, const int64_t* values, uint32_t count) {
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

inline void throwFailure(JNIEnv* env, vkc_status status, const char* message) {
  jobject failure = construct(env, "vkc/VkcException", "(I[B)V", static_cast<jint>(status),
                              bytesOf(env, message));
  if (failure) env->Throw(static_cast<jthrowable>(failure));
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

}  // namespace vkc::jni
