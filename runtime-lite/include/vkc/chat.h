/* vkc-chat: from messages to a stream of text, for a bundle from `python -m vkc export --chat`.
 *
 * It is a library of its own, on top of runtime-lite. All text is UTF-8. A tokenizer may be used by
 * any number of threads at once. A chat counts as a use of its model, but for vkc_chat_cancel.
 */
#ifndef VKC_CHAT_H_
#define VKC_CHAT_H_

#include "vkc/runtime.h"

#ifndef VKC_CHAT_API
#define VKC_CHAT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: the checks are made for C++. */

/* Why this thread's last failed call to this library failed. Valid until the thread's next call. */
VKC_CHAT_API const char* vkc_chat_last_error(void);

typedef struct vkc_message {
  /* "system", "user" or "assistant". */
  const char* role;
  const char* text;
} vkc_message;

/* ---- Tokenizers ---- */

/* A model's tokenizer and chat template. It needs no GPU. */
typedef struct vkc_tokenizer vkc_tokenizer;

/* The bundle may be closed afterwards. */
VKC_CHAT_API vkc_status vkc_tokenizer_open(const vkc_bundle* bundle, vkc_tokenizer** out_tokenizer);
/* From the bytes of a bundle's metadata "vkc.chat", which it copies. */
VKC_CHAT_API vkc_status vkc_tokenizer_open_memory(const void* data, size_t size,
                                                  vkc_tokenizer** out_tokenizer);
/* Chats that use it keep working. Accepts NULL. */
VKC_CHAT_API void vkc_tokenizer_close(vkc_tokenizer* tokenizer);
/* The most tokens that a prompt and its reply may have together. */
VKC_CHAT_API uint32_t vkc_tokenizer_context_length(const vkc_tokenizer* tokenizer);

/* The next three give the size of their whole result, and write as much of it as `capacity` has
 * room for. So a call with a capacity of 0 only counts. */

/* `size` is in bytes. Text that spells a control token, such as "<|im_end|>", stays text. */
VKC_CHAT_API vkc_status vkc_tokenizer_encode(const vkc_tokenizer* tokenizer, const char* text,
                                             size_t size, int32_t* tokens, size_t capacity,
                                             size_t* out_count);
/* The prompt that asks for a reply to these messages, the last of which is the user's. */
VKC_CHAT_API vkc_status vkc_tokenizer_encode_messages(const vkc_tokenizer* tokenizer,
                                                      const vkc_message* messages, size_t count,
                                                      int32_t* tokens, size_t capacity,
                                                      size_t* out_count);
/* Leaves out control tokens, and gives U+FFFD for bytes that are not UTF-8. It adds no NUL. */
VKC_CHAT_API vkc_status vkc_tokenizer_decode(const vkc_tokenizer* tokenizer, const int32_t* tokens,
                                             size_t count, char* text, size_t capacity,
                                             size_t* out_size);

/* ---- Chats ---- */

/* A list of messages, and the reply that is being written. */
typedef struct vkc_chat vkc_chat;

/* The model must stay loaded while the chat is used, and is the chat's alone from a send to the
 * last read of its reply. Between replies it may be reset, restored or used by another chat. */
VKC_CHAT_API vkc_status vkc_chat_create(vkc_model* model, vkc_tokenizer* tokenizer,
                                        vkc_chat** out_chat);
/* Accepts NULL. */
VKC_CHAT_API void vkc_chat_destroy(vkc_chat* chat);

typedef struct vkc_chat_options {
  /* Set by vkc_chat_options_default. It lets later versions add fields. */
  size_t struct_size;
  /* The most tokens of the reply; 0 for no limit. */
  uint32_t max_tokens;
  /* 0 takes the likeliest token each time. */
  float temperature;
  /* Draw from this many of the likeliest tokens, up to 128; 0 for all. */
  uint32_t top_k;
  /* Draw from the fewest of those that hold this share of their probability; 1 for all. */
  float top_p;
  /* Leave out tokens with less than this share of the likeliest one's probability. */
  float min_p;
  /* Divides the logits of tokens that the prompt or the reply has already; 1 for no penalty. */
  float repetition_penalty;
  /* The same seed and prompt give the same reply. A negative one is new each time. */
  int64_t seed;
  /* The reply ends before the first of these. */
  const char* const* stop_strings;
  size_t stop_string_count;
  /* Guess tokens from earlier text, and check several in one step. The reply is the same. */
  bool speculate;
} vkc_chat_options;

static inline vkc_chat_options vkc_chat_options_default(void) {
  vkc_chat_options options = {sizeof(vkc_chat_options), 0, 0, 0, 1, 0, 1, -1, NULL, 0, true};
  return options;
}

/* Adds the user's message, and an empty one of the assistant's for vkc_chat_read to fill. It ends
 * any reply before. If it fails, as it does with VKC_ERROR_CONTEXT_FULL if the messages leave no
 * room for a reply, they are as they were. `options` may be NULL. */
VKC_CHAT_API vkc_status vkc_chat_send(vkc_chat* chat, const char* text,
                                      const vkc_chat_options* options);
/* Runs the model until there is more of the reply, and gives it as whole characters, which are
 * valid until the next call on this chat. Gives NULL at the end. A reply that fills the context
 * ends with VKC_ERROR_CONTEXT_FULL instead. However it ends, its message holds what was read. */
VKC_CHAT_API vkc_status vkc_chat_read(vkc_chat* chat, const char** out_text);
/* Ends the reply with VKC_ERROR_CANCELLED, at the latest when the GPU has finished its current
 * step. Any thread may call it. Accepts NULL. */
VKC_CHAT_API void vkc_chat_cancel(vkc_chat* chat);

/* Adds a message without a reply, such as the system's, or one from a stored conversation. This and
 * vkc_chat_remove end the reply that is being read. */
VKC_CHAT_API vkc_status vkc_chat_add(vkc_chat* chat, const char* role, const char* text);
/* Removes `count` messages from `first` on, for example to make room. */
VKC_CHAT_API vkc_status vkc_chat_remove(vkc_chat* chat, size_t first, size_t count);
VKC_CHAT_API size_t vkc_chat_message_count(const vkc_chat* chat);
/* Valid until the messages change. Both fields are NULL if `index` is out of range. */
VKC_CHAT_API vkc_message vkc_chat_message(const vkc_chat* chat, size_t index);

/* Counts of the last reply. The chat owns them and keeps them up to date. */
typedef struct vkc_chat_counts {
  uint32_t prompt_tokens;
  /* Those of the prompt that the model's state held already. */
  uint32_t reused_tokens;
  /* Without the token that stopped it. */
  uint32_t reply_tokens;
  /* The runs of the model after the prompt. */
  uint32_t steps;
} vkc_chat_counts;

VKC_CHAT_API const vkc_chat_counts* vkc_chat_last_counts(const vkc_chat* chat);

/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
