/* An app written against the first release's header. It must go on building and running unchanged.
 *
 * It prints each output as a line of numbers.
 */
#include <stdio.h>
#include <stdlib.h>

#include "vkc/runtime.h"

/* An app that is not rebuilt holds these numbers. */
_Static_assert(VKC_OK == 0 && VKC_ERROR_INVALID_ARGUMENT == 1 && VKC_ERROR_SELF_TEST == 10, "");
_Static_assert(VKC_DTYPE_FLOAT32 == 0 && VKC_DTYPE_BOOL == 3 && VKC_DTYPE_INT64 == 8, "");
_Static_assert(offsetof(vkc_context_options, log_user_data) == 3 * sizeof(void*), "");
_Static_assert(offsetof(vkc_model_options, poll) == 2 * sizeof(void*) + 4, "");
_Static_assert(offsetof(vkc_tensor_info, byte_size) == 4 * sizeof(void*) + 8, "");

static void expect(vkc_status actual, vkc_status wanted) {
  if (actual == wanted) return;
  fprintf(stderr, "status %d, not %d: %s\n", (int)actual, (int)wanted, vkc_last_error());
  exit(1);
}

static void check(vkc_status status) { expect(status, VKC_OK); }

static void print_output(vkc_method* method) {
  float values[64];
  check(vkc_method_get_output(method, 0, values, sizeof values));
  for (size_t i = 0; i < vkc_method_output(method, 0)->element_count; ++i)
    printf("%.9g ", values[i]);
  printf("\n");
}

static vkc_status tag(vkc_method* method, const int64_t* tokens, int64_t length) {
  check(vkc_method_set_input_shape(method, 0, &length, 1));
  check(vkc_method_set_input(method, 0, VKC_DTYPE_INT64, tokens, (size_t)length * sizeof *tokens));
  return vkc_method_run(method);
}

static void recall(vkc_method* method) {
  void* factor = NULL;
  check(vkc_method_map_input(method, 0, &factor));
  *(float*)factor = 0.5F;
  check(vkc_method_submit(method));
  check(vkc_method_wait(method, VKC_WAIT_FOREVER));
  print_output(method);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const vkc_context_options context_options = vkc_context_options_default();
  vkc_model_options model_options = vkc_model_options_default();
  model_options.self_test_runs = 2;
  vkc_context* context = NULL;
  vkc_bundle* bundle = NULL;
  vkc_model* model = NULL;
  check(vkc_context_create(&context_options, &context));
  check(vkc_bundle_open_file(argv[1], &bundle));
  check(vkc_bundle_check_weights(bundle));
  check(vkc_bundle_check_support(bundle, context));
  check(vkc_model_load(context, bundle, &model_options, &model));

  vkc_method* tagger = NULL;
  vkc_method* memory = NULL;
  check(vkc_model_find_method(model, NULL, &tagger));
  check(vkc_model_find_method(model, "recall", &memory));
  const int64_t tokens[] = {3, 10, 0, 7, 7, 1, 4};
  check(tag(tagger, tokens, 7));
  print_output(tagger);
  check(tag(tagger, tokens, 2));
  print_output(tagger);
  recall(memory);

  const int64_t unknown_token[] = {3, 11};
  expect(tag(tagger, unknown_token, 2), VKC_ERROR_INVALID_ARGUMENT);
  check(vkc_model_reset(model));
  recall(memory);

  vkc_model_destroy(model);
  vkc_bundle_close(bundle);
  vkc_context_destroy(context);
  return 0;
}
