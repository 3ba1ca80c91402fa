// The native half of vkc/ChatNative.java. A failed call leaves an exception pending.
#include <cstring>
#include <iterator>
#include <memory>
#include <new>

#include "jni_support.h"
#include "vkc/chat.h"

#define VKC_CHAT_JNI(Result, name, ...)                                                        \
  extern "C" JNIEXPORT Result JNICALL Java_vkc_ChatNative_##name([[maybe_unused]] JNIEnv* env, \
                                                                 jclass, __VA_ARGS__)

using namespace vkc::jni;

namespace {

bool succeeds(JNIEnv* env, vkc_status status) {
  if (status != VKC_OK) throwFailure(env, status, vkc_chat_last_error());
  return status == VKC_OK;
}

/// Null, with an exception pending, if there is no memory.
template <typename T>
std::unique_ptr<T[]> allocate(JNIEnv* env, size_t count) {
  std::unique_ptr<T[]> items(new (std::nothrow) T[count]);
  if (!items) throwFailure(env, VKC_ERROR_OUT_OF_MEMORY, "out of host memory");
  return items;
}

jintArray intsOf(JNIEnv* env, const void* values, size_t count) {
  const auto size = static_cast<jsize>(count);
  jintArray array = env->NewIntArray(size);
  if (array) env->SetIntArrayRegion(array, 0, size, static_cast<const jint*>(values));
  return array;
}

/// Calls `fill` with room for a guess of `count` items, and again if it needs more.
template <typename T, typename Fill>
std::unique_ptr<T[]> collect(JNIEnv* env, size_t& count, const Fill& fill) {
  while (!env->ExceptionCheck()) {
    const size_t capacity = count;
    std::unique_ptr<T[]> items = allocate<T>(env, capacity);
    if (items && succeeds(env, fill(items.get(), capacity)) && count <= capacity) return items;
  }
  return nullptr;
}

}  // namespace

VKC_CHAT_JNI(jlong, openTokenizer, jlong bundle) {
  vkc_tokenizer* tokenizer = nullptr;
  succeeds(env, vkc_tokenizer_open(as<vkc_bundle>(bundle), &tokenizer));
  return reinterpret_cast<intptr_t>(tokenizer);
}

VKC_CHAT_JNI(void, closeTokenizer, jlong tokenizer) {
  vkc_tokenizer_close(as<vkc_tokenizer>(tokenizer));
}

VKC_CHAT_JNI(jint, contextLength, jlong tokenizer) {
  return static_cast<jint>(vkc_tokenizer_context_length(as<vkc_tokenizer>(tokenizer)));
}

VKC_CHAT_JNI(jintArray, encode, jlong tokenizer, jbyteArray bytes) {
  const size_t size = env->GetArrayLength(bytes);
  const Text text(env, bytes);
  size_t count = size;
  const auto tokens = collect<int32_t>(env, count, [&](int32_t* items, size_t capacity) {
    return vkc_tokenizer_encode(as<vkc_tokenizer>(tokenizer), text.get(), size, items, capacity,
                                &count);
  });
  return tokens ? intsOf(env, tokens.get(), count) : nullptr;
}

VKC_CHAT_JNI(jbyteArray, decode, jlong tokenizer, jintArray array) {
  const jsize count = env->GetArrayLength(array);
  const auto tokens = allocate<int32_t>(env, count);
  if (tokens) env->GetIntArrayRegion(array, 0, count, reinterpret_cast<jint*>(tokens.get()));
  size_t size = 0;
  const auto text = collect<char>(env, size, [&](char* items, size_t capacity) {
    return vkc_tokenizer_decode(as<vkc_tokenizer>(tokenizer), tokens.get(), count, items, capacity,
                                &size);
  });
  return text ? bytesOf(env, text.get(), size) : nullptr;
}

VKC_CHAT_JNI(jlong, create, jlong model, jlong tokenizer) {
  vkc_chat* chat = nullptr;
  succeeds(env, vkc_chat_create(as<vkc_model>(model), as<vkc_tokenizer>(tokenizer), &chat));
  return reinterpret_cast<intptr_t>(chat);
}

VKC_CHAT_JNI(void, destroy, jlong chat) { vkc_chat_destroy(as<vkc_chat>(chat)); }

VKC_CHAT_JNI(void, send, jlong chat, jbyteArray message, jint maxTokens, jfloat temperature,
             jint topK, jfloat topP, jfloat minP, jfloat repetitionPenalty, jlong seed,
             jbyteArray stopStrings, jint stopStringCount, jboolean speculate) {
  const Text text(env, message);
  if (env->ExceptionCheck()) return;
  const Text joined(env, stopStrings);
  if (env->ExceptionCheck()) return;
  const auto stops = allocate<const char*>(env, stopStringCount);
  if (!stops) return;
  const char* next = joined.get();
  for (jint i = 0; i < stopStringCount; ++i, next += std::strlen(next) + 1) stops[i] = next;

  vkc_chat_options options = vkc_chat_options_default();
  options.max_tokens = maxTokens;
  options.temperature = temperature;
  options.top_k = topK;
  options.top_p = topP;
  options.min_p = minP;
  options.repetition_penalty = repetitionPenalty;
  options.seed = seed;
  options.stop_strings = stops.get();
  options.stop_string_count = stopStringCount;
  options.speculate = speculate;
  succeeds(env, vkc_chat_send(as<vkc_chat>(chat), text.get(), &options));
}

VKC_CHAT_JNI(jbyteArray, read, jlong chat) {
  const char* piece = nullptr;
  succeeds(env, vkc_chat_read(as<vkc_chat>(chat), &piece));
  return piece ? bytesOf(env, piece) : nullptr;
}

VKC_CHAT_JNI(void, cancel, jlong chat) { vkc_chat_cancel(as<vkc_chat>(chat)); }

VKC_CHAT_JNI(void, add, jlong chat, jbyteArray roleBytes, jbyteArray textBytes) {
  const Text role(env, roleBytes);
  if (env->ExceptionCheck()) return;
  const Text text(env, textBytes);
  if (!env->ExceptionCheck())
    succeeds(env, vkc_chat_add(as<vkc_chat>(chat), role.get(), text.get()));
}

VKC_CHAT_JNI(void, remove, jlong chat, jint first, jint count) {
  succeeds(env, vkc_chat_remove(as<vkc_chat>(chat), first, count));
}

VKC_CHAT_JNI(jint, messageCount, jlong chat) {
  return static_cast<jint>(vkc_chat_message_count(as<vkc_chat>(chat)));
}

VKC_CHAT_JNI(jbyteArray, message, jlong chat, jint index, jboolean role) {
  const vkc_message message = vkc_chat_message(as<vkc_chat>(chat), index);
  return message.role ? bytesOf(env, role ? message.role : message.text) : nullptr;
}

VKC_CHAT_JNI(jintArray, counts, jlong chat) {
  const vkc_chat_counts& counts = *vkc_chat_last_counts(as<vkc_chat>(chat));
  const uint32_t values[] = {counts.prompt_tokens, counts.reused_tokens, counts.reply_tokens,
                             counts.steps};
  return intsOf(env, values, std::size(values));
}
