/* Loads a bundle, which records the commands of each method, and prints the chosen program. */
#include <stdio.h>

#include "vkc/runtime.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  vkc_context* context = NULL;
  vkc_bundle* bundle = NULL;
  vkc_model* model = NULL;
  vkc_model_options options = vkc_model_options_default();
  /* The drivers execute nothing, so no program would pass. */
  options.self_test_runs = 0;
  const bool loaded = vkc_bundle_open_file(argv[1], &bundle) == VKC_OK &&
                      vkc_context_create(NULL, &context) == VKC_OK &&
                      vkc_model_load(context, bundle, &options, &model) == VKC_OK;
  if (loaded) {
    puts(vkc_model_program_name(model));
  } else {
    fprintf(stderr, "%s\n", vkc_last_error());
  }
  vkc_model_destroy(model);
  vkc_bundle_close(bundle);
  vkc_context_destroy(context);
  return loaded ? 0 : 1;
}
