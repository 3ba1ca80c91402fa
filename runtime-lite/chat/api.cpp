// The C API. It checks the arguments that the classes behind it take on trust.
#include <cstring>
#include <new>

#include "runtime-lite/chat/conversation.h"
#include "runtime-lite/chat/encode.h"
#include "runtime-lite/chat/utf8.h"

using namespace vkc::chat;

/// Fails unless the pointers that `condition` tests are there.
#define VKC_CHAT_NEED(condition) \
  if (!(condition)) return fail(VKC_ERROR_INVALID_ARGUMENT, "%s was given a null pointer", __func__)

namespace {

const Tables& tablesOf(const vkc_tokenizer* handle) {
  return static_cast<const Tokenizer*>(handle)->tables();
}

Conversation& from(vkc_chat* handle) { return *static_cast<Conversation*>(handle); }
const Conversation& from(const vkc_chat* handle) {
  return *static_cast<const Conversation*>(handle);
}

template <typename... Source>
vkc_status openTokenizer(vkc_tokenizer** result, Source... source) {
  *result = nullptr;
  Tokenizer::Reference tokenizer(new (std::nothrow) Tokenizer);
  if (!tokenizer) return outOfMemory();
  VKC_CHAT_TRY(tokenizer->open(source...));
  *result = tokenizer.release();
  return VKC_OK;
}

template <typename T>
vkc_status copyOut(const List<T>& result, T* items, size_t capacity, size_t* count) {
  *count = result.size();
  std::copy_n(result.begin(), std::min(capacity, result.size()), items);
  return VKC_OK;
}

}  // namespace

const char* vkc_chat_last_error() { return lastError(); }

vkc_status vkc_tokenizer_open(const vkc_bundle* bundle, vkc_tokenizer** out_tokenizer) {
  VKC_CHAT_NEED(bundle && out_tokenizer);
  return openTokenizer(out_tokenizer, bundle);
}

vkc_status vkc_tokenizer_open_memory(const void* data, size_t size, vkc_tokenizer** out_tokenizer) {
  VKC_CHAT_NEED((data || size == 0) && out_tokenizer);
  return openTokenizer(out_tokenizer, data, size);
}

void vkc_tokenizer_close(vkc_tokenizer* tokenizer) {
  if (tokenizer) Tokenizer::Release()(static_cast<Tokenizer*>(tokenizer));
}

uint32_t vkc_tokenizer_context_length(const vkc_tokenizer* tokenizer) {
  return tokenizer ? tablesOf(tokenizer).context_length() : 0;
}

vkc_status vkc_tokenizer_encode(const vkc_tokenizer* tokenizer, const char* text, size_t size,
                                int32_t* tokens, size_t capacity, size_t* out_count) {
  VKC_CHAT_NEED(tokenizer && (text || size == 0) && (tokens || capacity == 0) && out_count);
  VKC_CHAT_TRY(checkUtf8({text, size}, "the text"));
  Tokens result;
  VKC_CHAT_TRY(encode(tablesOf(tokenizer), {text, size}, /*isTemplate=*/nullptr, result));
  return copyOut(result, tokens, capacity, out_count);
}

vkc_status vkc_tokenizer_encode_messages(const vkc_tokenizer* tokenizer,
                                         const vkc_message* messages, size_t count, int32_t* tokens,
                                         size_t capacity, size_t* out_count) {
  VKC_CHAT_NEED(tokenizer && (messages || count == 0) && (tokens || capacity == 0) && out_count);
  List<Message> checked;
  VKC_CHAT_TRY(checked.resize(count));
  for (size_t i = 0; i < count; ++i) VKC_CHAT_TRY(readMessage(messages[i], checked[i]));
  Tokens result;
  VKC_CHAT_TRY(encodePrompt(tablesOf(tokenizer), checked, result));
  return copyOut(result, tokens, capacity, out_count);
}

vkc_status vkc_tokenizer_decode(const vkc_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                                char* text, size_t capacity, size_t* out_size) {
  VKC_CHAT_NEED(tokenizer && (tokens || count == 0) && (text || capacity == 0) && out_size);
  const Vocabulary& vocabulary = *tablesOf(tokenizer).vocabulary();
  Decoder decoder(vocabulary, vocabulary.drops_first_space());
  Text result;
  for (size_t i = 0; i < count; ++i) VKC_CHAT_TRY(decoder.add(tokens[i], result));
  VKC_CHAT_TRY(decoder.finish(result));
  return copyOut<char>(result, text, capacity, out_size);
}

vkc_status vkc_chat_create(vkc_model* model, vkc_tokenizer* tokenizer, vkc_chat** out_chat) {
  VKC_CHAT_NEED(model && tokenizer && out_chat);
  *out_chat = nullptr;
  std::unique_ptr<Conversation> chat(new (std::nothrow)
                                         Conversation(model, *static_cast<Tokenizer*>(tokenizer)));
  if (!chat) return outOfMemory();
  VKC_CHAT_TRY(chat->generator().create());
  *out_chat = chat.release();
  return VKC_OK;
}

void vkc_chat_destroy(vkc_chat* chat) { delete static_cast<Conversation*>(chat); }

vkc_status vkc_chat_send(vkc_chat* chat, const char* text, const vkc_chat_options* options) {
  vkc_chat_options chosen = vkc_chat_options_default();
  if (options && options->struct_size < sizeof options->struct_size) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the struct_size of the options is not set");
  }
  if (options) std::memcpy(&chosen, options, std::min(options->struct_size, sizeof chosen));
  VKC_CHAT_NEED(chat && text && (chosen.stop_strings || chosen.stop_string_count == 0));
  return from(chat).send(text, chosen);
}

vkc_status vkc_chat_read(vkc_chat* chat, const char** out_text) {
  VKC_CHAT_NEED(chat && out_text);
  return from(chat).read(*out_text);
}

void vkc_chat_cancel(vkc_chat* chat) {
  if (chat) from(chat).generator().cancel();
}

vkc_status vkc_chat_add(vkc_chat* chat, const char* role, const char* text) {
  VKC_CHAT_NEED(chat);
  return from(chat).add({role, text});
}

vkc_status vkc_chat_remove(vkc_chat* chat, size_t first, size_t count) {
  VKC_CHAT_NEED(chat);
  return from(chat).remove(first, count);
}

size_t vkc_chat_message_count(const vkc_chat* chat) { return chat ? from(chat).size() : 0; }

vkc_message vkc_chat_message(const vkc_chat* chat, size_t index) {
  return chat ? from(chat).message(index) : vkc_message{nullptr, nullptr};
}

const vkc_chat_counts* vkc_chat_last_counts(const vkc_chat* chat) {
  return chat ? &from(chat).generator().counts() : nullptr;
}
