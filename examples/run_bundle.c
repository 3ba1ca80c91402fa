/* Runs a bundle on raw input files, and prints the start of each float32 output:
 *
 *   run_bundle model.vkb input0.bin ...
 *
 * Each file holds one input at its largest shape, as numpy's `tofile` writes it.
 */
#include <stdio.h>
#include <stdlib.h>

#include "vkc/runtime.h"

static void die(const char* cause, const char* detail) {
  fprintf(stderr, "run_bundle: %s%s\n", cause, detail);
  exit(1);
}

static void check(vkc_status status) {
  if (status != VKC_OK) die(vkc_last_error(), "");
}

static void set_input(vkc_method* method, uint32_t index, const char* path) {
  const vkc_tensor_info* input = vkc_method_input(method, index);
  FILE* file = fopen(path, "rb");
  /* The spare byte shows a file that is too long. */
  void* data = malloc(input->byte_size + 1);
  if (!file || !data) die("cannot read ", path);
  const size_t size = fread(data, 1, input->byte_size + 1, file);
  check(vkc_method_set_input(method, index, input->dtype, data, size));
  free(data);
  fclose(file);
}

static void print_output(vkc_method* method, uint32_t index) {
  const vkc_tensor_info* output = vkc_method_output(method, index);
  printf("%s, %zu of %s:", output->name, output->element_count, vkc_dtype_name(output->dtype));
  if (output->dtype == VKC_DTYPE_FLOAT32) {
    float* values = malloc(output->byte_size);
    check(vkc_method_get_output(method, index, values, output->byte_size));
    for (size_t i = 0; i < output->element_count && i < 8; ++i) printf(" %g", values[i]);
    free(values);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc < 2) die("usage: run_bundle model.vkb input0.bin ...", "");
  vkc_bundle* bundle = NULL;
  vkc_context* context = NULL;
  vkc_model* model = NULL;
  vkc_method* method = NULL;
  check(vkc_bundle_open_file(argv[1], &bundle));
  check(vkc_context_create(NULL, &context));
  check(vkc_model_load(context, bundle, NULL, &model));
  check(vkc_model_find_method(model, NULL, &method));

  const uint32_t inputs = vkc_method_input_count(method);
  if ((uint32_t)argc - 2 != inputs) die("give one file for each input of ", argv[1]);
  for (uint32_t i = 0; i < inputs; ++i) set_input(method, i, argv[2 + i]);
  check(vkc_method_run(method));
  for (uint32_t i = 0; i < vkc_method_output_count(method); ++i) print_output(method, i);

  vkc_model_destroy(model);
  vkc_context_destroy(context);
  vkc_bundle_close(bundle);
  return 0;
}
