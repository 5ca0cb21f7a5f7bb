/* A user's C99 program for release 2.0, with every function of the C interface.
 * Usage: program dense.onnx history.onnx. tests/install/run.sh builds it. */
#include <dnnl_ops/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void Expect(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "program.c:%d failed. The last error: %s\n", line, dnnl_ops_last_error());
  exit(1);
}
#define EXPECT(condition) Expect(condition, __LINE__)
#define OK(call) EXPECT((call) == DNNL_OPS_OK)

static int64_t row_shape[] = {1, 2};

static DLTensor Row(float* values) {
  const DLTensor tensor = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, row_shape, NULL, 0};
  return tensor;
}

static dnnl_ops_array* WrapRow(float* values) {
  const DLTensor tensor = Row(values);
  dnnl_ops_array* array = NULL;
  OK(dnnl_ops_array_wrap(&tensor, &array));
  return array;
}

/* Reads an element, frees the array and clears its pointer. */
static float Take(dnnl_ops_array** array, int index) {
  DLManagedTensor* tensor = NULL;
  OK(dnnl_ops_array_export(*array, &tensor));
  dnnl_ops_array_free(*array);
  *array = NULL;
  const float value = ((const float*)tensor->dl_tensor.data)[index];
  tensor->deleter(tensor);
  return value;
}

static void RunOperator(const dnnl_ops_options* options) {
  const char* keys[] = {"num_hidden", "no_bias"};
  const char* values[] = {"1", "True"};
  dnnl_ops_operator* op = NULL;
  OK(dnnl_ops_operator_create("FullyConnected", keys, values, 2, &op));
  const dnnl_ops_port* ports = NULL;
  size_t count = 0;
  OK(dnnl_ops_operator_inputs(op, &ports, &count));
  EXPECT(count == 2 && strcmp(ports[1].name, "weight") == 0);
  OK(dnnl_ops_operator_outputs(op, &ports, &count));
  EXPECT(count == 1);

  const DLTensor forms[] = {Row(NULL), Row(NULL)};
  DLDataType dtype;
  int32_t ndim = 0;
  int64_t shape[DNNL_OPS_MAX_NDIM];
  OK(dnnl_ops_operator_infer(op, forms, 2, 0, &dtype, &ndim, shape));
  EXPECT(dtype.code == kDLFloat && dtype.bits == 32 && ndim == 2 && shape[0] * shape[1] == 1);

  float x[] = {1, 2}, weight[] = {3, 4};
  dnnl_ops_array* inputs[] = {WrapRow(x), WrapRow(weight)};
  dnnl_ops_array* y = NULL;
  const int requests[] = {DNNL_OPS_WRITE, DNNL_OPS_ADD, DNNL_OPS_SKIP};
  OK(dnnl_ops_array_mark_constant(inputs[1]));
  for (int i = 0; i < 3; ++i)
    OK(dnnl_ops_operator_run(op, options, inputs, 2, &y, 1, requests + i));
  EXPECT(Take(&y, 0) == 22);

  const dnnl_ops_status status = dnnl_ops_operator_run(op, NULL, inputs, 1, &y, 1, NULL);
  EXPECT(status == DNNL_OPS_ERROR && status != DNNL_OPS_OUT_OF_MEMORY && y == NULL);
  EXPECT(strstr(dnnl_ops_last_error(), "FullyConnected") != NULL);
  dnnl_ops_array_free(inputs[0]);
  dnnl_ops_array_free(inputs[1]);
  dnnl_ops_operator_free(op);
}

static void RunModel(const char* path, const dnnl_ops_options* options) {
  dnnl_ops_model* model = NULL;
  OK(dnnl_ops_model_load(path, NULL, options, &model));
  const dnnl_ops_port* ports = NULL;
  size_t count = 0;
  OK(dnnl_ops_model_inputs(model, &ports, &count));
  EXPECT(count == 1 && strcmp(ports->name, "x") == 0 && ports->dtype.bits == 32);
  EXPECT(ports->ndim == 2 && ports->shape[0] == -1 && ports->shape[1] == 2);
  OK(dnnl_ops_model_outputs(model, &ports, &count));

  float x[] = {1, 2}, y[] = {0, 0};
  dnnl_ops_array *input = WrapRow(x), *given = WrapRow(y), *made = NULL;
  OK(dnnl_ops_model_run(model, NULL, &input, 1, &given, count));
  OK(dnnl_ops_model_run(model, options, &input, 1, &made, count));
  EXPECT(y[0] == 5 && y[1] == 11 && Take(&made, 1) == 11);
  dnnl_ops_array_free(input);
  dnnl_ops_array_free(given);
  dnnl_ops_model_free(model);
}

static void RunStream(const char* path) {
  char bytes[1024];
  FILE* file = fopen(path, "rb");
  EXPECT(file != NULL);
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  dnnl_ops_model* model = NULL;
  OK(dnnl_ops_model_parse(bytes, size, NULL, &model));
  const char *from = "present", *to = "past", *name = "x";
  dnnl_ops_stream* stream = NULL;
  OK(dnnl_ops_stream_create(model, NULL, &from, &to, 1, &stream));
  dnnl_ops_model_free(model);
  const dnnl_ops_port* ports = NULL;
  size_t count = 0;
  OK(dnnl_ops_stream_inputs(stream, &ports, &count));
  EXPECT(count == 1 && strcmp(ports->name, "x") == 0);
  OK(dnnl_ops_stream_outputs(stream, &ports, &count));
  EXPECT(count == 1 && strcmp(ports->name, "total") == 0);

  float x[] = {1, 2};
  dnnl_ops_array *input = WrapRow(x), *total = NULL;
  OK(dnnl_ops_stream_run(stream, NULL, &input, 1, &total, 1));
  EXPECT(Take(&total, 0) == 3);
  OK(dnnl_ops_stream_truncate(stream, 1));
  OK(dnnl_ops_stream_run(stream, &name, &input, 1, &total, 1));
  int64_t length = 0;
  OK(dnnl_ops_stream_length(stream, &length));
  EXPECT(Take(&total, 0) == 4 && length == 3);
  OK(dnnl_ops_stream_reset(stream));
  OK(dnnl_ops_stream_length(stream, &length));
  EXPECT(length == 0);
  dnnl_ops_array_free(input);
  dnnl_ops_stream_free(stream);
}

int main(int argc, char** argv) {
  EXPECT(argc == 3 && strchr(dnnl_ops_version(), '.') != NULL);
  dnnl_ops_options* options = NULL;
  OK(dnnl_ops_options_create(&options));
  OK(dnnl_ops_options_set(options, "num_threads", 2));
  OK(dnnl_ops_options_set(options, "is_train", 0));
  OK(dnnl_ops_options_set(options, "strict_math", 1));
  OK(dnnl_ops_options_set(options, "optimize", 0));
  OK(dnnl_ops_options_set(options, "seed", 7));
  RunOperator(options);
  RunModel(argv[1], options);
  RunStream(argv[2]);
  dnnl_ops_options_free(options);
  return 0;
}
