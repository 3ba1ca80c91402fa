/* Chats with a bundle from `python -m vkc export --chat`, one message to a line:
 *
 *   chat model.vkb [MAX_TOKENS]
 */
#include "vkc/chat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(vkc_status status, const char* (*message)(void)) {
  if (status == VKC_OK) return;
  fprintf(stderr, "chat: %s\n", message());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 2) return fputs("usage: chat model.vkb [MAX_TOKENS]\n", stderr), 2;
  vkc_bundle* bundle = NULL;
  vkc_context* context = NULL;
  vkc_model* model = NULL;
  vkc_tokenizer* tokenizer = NULL;
  vkc_chat* chat = NULL;
  check(vkc_bundle_open_file(argv[1], &bundle), vkc_last_error);
  check(vkc_tokenizer_open(bundle, &tokenizer), vkc_chat_last_error);
  check(vkc_context_create(NULL, &context), vkc_last_error);
  check(vkc_model_load(context, bundle, NULL, &model), vkc_last_error);
  check(vkc_chat_create(model, tokenizer, &chat), vkc_chat_last_error);

  vkc_chat_options options = vkc_chat_options_default();
  options.max_tokens = argc > 2 ? (uint32_t)atoi(argv[2]) : 256;
  static char line[1 << 16];
  while (fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\r\n")] = '\0';
    const char* piece = NULL;
    vkc_status status = vkc_chat_send(chat, line, &options);
    while (status == VKC_OK && (status = vkc_chat_read(chat, &piece)) == VKC_OK && piece) {
      fputs(piece, stdout);
      fflush(stdout);
    }
    putchar('\n');
    if (status == VKC_ERROR_CONTEXT_FULL) {
      fprintf(stderr, "%s; starting a new conversation\n", vkc_chat_last_error());
      status = vkc_chat_remove(chat, 0, vkc_chat_message_count(chat));
    }
    check(status, vkc_chat_last_error);
  }

  vkc_chat_destroy(chat);
  vkc_tokenizer_close(tokenizer);
  vkc_model_destroy(model);
  vkc_context_destroy(context);
  vkc_bundle_close(bundle);
  return 0;
}
