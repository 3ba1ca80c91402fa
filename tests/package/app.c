#include <stdio.h>
#include <vkc/runtime.h>

int main(void) {
  vkc_context* context = NULL;
  vkc_bundle* bundle = NULL;
  vkc_model* model = NULL;
  vkc_method* method = NULL;
  float values[3] = {1, 2, 3};
  const int failed = vkc_context_create(NULL, &context) || vkc_bundle_open_file(BUNDLE, &bundle) ||
                     vkc_model_load(context, bundle, NULL, &model) ||
                     vkc_model_find_method(model, NULL, &method) ||
                     vkc_method_set_input(method, 0, VKC_DTYPE_FLOAT32, values, sizeof values) ||
                     vkc_method_run(method) ||
                     vkc_method_get_output(method, 0, values, sizeof values);
  if (failed) {
    fprintf(stderr, "%s\n", vkc_last_error());
  } else {
    printf("%g %g %g\n", values[0], values[1], values[2]);
  }
  vkc_model_destroy(model);
  vkc_bundle_close(bundle);
  vkc_context_destroy(context);
  return failed;
}
