// Corners of the C interface. tests/install runs its ordinary use from other languages.
#include "dnnl_ops/c_api.h"

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "harness/process.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test {
namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;

// It stands for the pointer itself, and out() for the place of a new one.
template <typename T, void (*kFree)(T*)>
struct Handle {
  T* pointer = nullptr;
  Handle() = default;
  Handle(Handle&& other) noexcept { std::swap(pointer, other.pointer); }
  ~Handle() { kFree(pointer); }
  operator T*() const { return pointer; }
  T** out() { return &pointer; }
};
using CArray = Handle<dnnl_ops_array, dnnl_ops_array_free>;
using COptions = Handle<dnnl_ops_options, dnnl_ops_options_free>;
using COperator = Handle<dnnl_ops_operator, dnnl_ops_operator_free>;
using CModel = Handle<dnnl_ops_model, dnnl_ops_model_free>;
using CStream = Handle<dnnl_ops_stream, dnnl_ops_stream_free>;

void Ok(dnnl_ops_status status) { EXPECT_EQ(status, DNNL_OPS_OK) << dnnl_ops_last_error(); }

void Refused(dnnl_ops_status status, const std::string& cause) {
  const std::string message = dnnl_ops_last_error();
  EXPECT_EQ(status, DNNL_OPS_ERROR) << cause;
  EXPECT_NE(message.find(cause), std::string::npos) << "'" << message << "' lacks " << cause;
}

CArray Wrap(Floats& values, Sizes shape, Sizes strides = {}) {
  const DLTensor tensor{values.data(),
                        {kDLCPU, 0},
                        static_cast<int>(shape.size()),
                        {kDLFloat, 32, 1},
                        shape.data(),
                        strides.empty() ? nullptr : strides.data(),
                        0};
  CArray array;
  Ok(dnnl_ops_array_wrap(&tensor, array.out()));
  return array;
}

Floats Exported(const dnnl_ops_array* array) {
  DLManagedTensor* managed = nullptr;
  Ok(dnnl_ops_array_export(array, &managed));
  if (managed == nullptr) return {};
  int64_t size = 1;
  for (int axis = 0; axis < managed->dl_tensor.ndim; ++axis) size *= managed->dl_tensor.shape[axis];
  const auto* data = static_cast<const float*>(managed->dl_tensor.data);
  Floats values(data, data + size);
  managed->deleter(managed);
  return values;
}

COptions MakeOptions(const std::map<std::string, int64_t>& values) {
  COptions options;
  Ok(dnnl_ops_options_create(options.out()));
  for (const auto& [name, value] : values) Ok(dnnl_ops_options_set(options, name.c_str(), value));
  return options;
}

COperator MakeOperator(const char* name, const char* key = nullptr, const char* value = nullptr) {
  COperator op;
  Ok(dnnl_ops_operator_create(name, &key, &value, key != nullptr ? 1 : 0, op.out()));
  return op;
}

// Its output y is `op` of its input x, and its output x_out is x.
CModel MakeModel(const std::string& op, const dnnl_ops_options* options = nullptr) {
  const std::string bytes = onnx::Model(onnx::Input("x", {2}) + onnx::Node(op, {"x"}, {"y"}) +
                                        onnx::Node("Identity", {"x"}, {"x_out"}) +
                                        onnx::Output("y") + onnx::Output("x_out"));
  CModel model;
  Ok(dnnl_ops_model_parse(bytes.data(), bytes.size(), options, model.out()));
  return model;
}

CStream MakeStream(const dnnl_ops_model* model, const dnnl_ops_options* options = nullptr) {
  CStream stream;
  Ok(dnnl_ops_stream_create(model, options, nullptr, nullptr, 0, stream.out()));
  return stream;
}

Floats FirstOutput(const dnnl_ops_model* model, const dnnl_ops_options* options) {
  Floats x{1, 2};
  dnnl_ops_array* outputs[2] = {};
  Ok(dnnl_ops_model_run(model, options, Wrap(x, {2}).out(), 1, outputs, 2));
  Floats y = Exported(outputs[0]);
  for (dnnl_ops_array* output : outputs) dnnl_ops_array_free(output);
  return y;
}

TEST(CInterface, NamesEachNullArgument) {
  Floats values{1, 2};
  CArray x = Wrap(values, {2}), y;
  COperator op = MakeOperator("relu"), no_op;
  CModel model = MakeModel("Neg"), no_model;
  CStream stream = MakeStream(model), no_stream;
  const DLTensor tensor{};
  DLManagedTensor* managed = nullptr;
  const dnnl_ops_port* ports = nullptr;
  const char *text = "x", *no_text = nullptr;
  dnnl_ops_array* two[2] = {};
  size_t count = 0;
  DLDataType dtype{};
  int32_t ndim = 0;
  int64_t number = 0;
  const auto null = [](dnnl_ops_status status, const std::string& name) {
    Refused(status, ": " + name + " is null");
  };
  null(dnnl_ops_array_wrap(nullptr, y.out()), "tensor");
  null(dnnl_ops_array_wrap(&tensor, nullptr), "array");
  null(dnnl_ops_array_mark_constant(nullptr), "array");
  null(dnnl_ops_array_export(nullptr, &managed), "array");
  null(dnnl_ops_array_export(x, nullptr), "tensor");
  null(dnnl_ops_options_create(nullptr), "options");
  null(dnnl_ops_options_set(nullptr, "seed", 1), "options");
  null(dnnl_ops_options_set(MakeOptions({}), nullptr, 1), "name");
  null(dnnl_ops_operator_create(nullptr, nullptr, nullptr, 0, no_op.out()), "name");
  null(dnnl_ops_operator_create("relu", nullptr, &text, 1, no_op.out()), "keys");
  null(dnnl_ops_operator_create("relu", &text, &no_text, 1, no_op.out()), "values[0]");
  null(dnnl_ops_operator_create("relu", nullptr, nullptr, 0, nullptr), "op");
  null(dnnl_ops_operator_inputs(nullptr, &ports, &count), "op");
  null(dnnl_ops_operator_outputs(op, nullptr, &count), "ports");
  null(dnnl_ops_operator_infer(nullptr, nullptr, 0, 0, &dtype, &ndim, &number), "op");
  null(dnnl_ops_operator_infer(op, nullptr, 1, 0, &dtype, &ndim, &number), "inputs");
  null(dnnl_ops_operator_infer(op, &tensor, 1, 0, nullptr, &ndim, &number), "dtype");
  null(dnnl_ops_operator_infer(op, &tensor, 1, 0, &dtype, nullptr, &number), "ndim");
  null(dnnl_ops_operator_infer(op, &tensor, 1, 0, &dtype, &ndim, nullptr), "shape");
  null(dnnl_ops_operator_run(nullptr, nullptr, x.out(), 1, y.out(), 1, nullptr), "op");
  null(dnnl_ops_operator_run(op, nullptr, two, 1, y.out(), 1, nullptr), "inputs[0]");
  null(dnnl_ops_operator_run(op, nullptr, x.out(), 1, nullptr, 1, nullptr), "outputs");
  null(dnnl_ops_model_load(nullptr, nullptr, nullptr, no_model.out()), "path");
  null(dnnl_ops_model_load(text, nullptr, nullptr, nullptr), "model");
  null(dnnl_ops_model_parse(nullptr, 1, nullptr, no_model.out()), "bytes");
  null(dnnl_ops_model_parse(text, 1, nullptr, nullptr), "model");
  null(dnnl_ops_model_inputs(model, &ports, nullptr), "count");
  null(dnnl_ops_model_outputs(nullptr, &ports, &count), "model");
  null(dnnl_ops_model_run(nullptr, nullptr, x.out(), 1, two, 2), "model");
  null(dnnl_ops_model_run(model, nullptr, nullptr, 1, two, 2), "inputs");
  null(dnnl_ops_stream_create(nullptr, nullptr, nullptr, nullptr, 0, no_stream.out()), "model");
  null(dnnl_ops_stream_create(model, nullptr, &text, nullptr, 1, no_stream.out()), "to");
  null(dnnl_ops_stream_create(model, nullptr, nullptr, nullptr, 0, nullptr), "stream");
  null(dnnl_ops_stream_inputs(nullptr, &ports, &count), "stream");
  null(dnnl_ops_stream_outputs(nullptr, &ports, &count), "stream");
  null(dnnl_ops_stream_run(nullptr, nullptr, nullptr, 0, y.out(), 1), "stream");
  null(dnnl_ops_stream_run(stream, &no_text, x.out(), 1, y.out(), 1), "names[0]");
  null(dnnl_ops_stream_length(nullptr, &number), "stream");
  null(dnnl_ops_stream_length(stream, nullptr), "length");
  null(dnnl_ops_stream_truncate(nullptr, 0), "stream");
  null(dnnl_ops_stream_reset(nullptr), "stream");
  EXPECT_FALSE(y || no_op || no_model || no_stream || managed || ports || count || two[0]);
}

TEST(CInterface, RefusesBadTensors) {
  float data[2] = {};
  int64_t size = 2, negative = -1;
  const auto wrap = [](const DLTensor& tensor) {
    return dnnl_ops_array_wrap(&tensor, CArray().out());
  };
  const DLDevice cpu{kDLCPU, 0};
  const DLDataType type{kDLFloat, 32, 1};
  Refused(wrap({data, {kDLCUDA, 0}, 1, type, &size, nullptr, 0}), "not in CPU memory");
  Refused(wrap({data, cpu, -1, type, &size, nullptr, 0}), "ndim is -1");
  Refused(wrap({data, cpu, 17, type, &size, nullptr, 0}), "ndim is 17");
  Refused(wrap({data, cpu, 1, {kDLFloat, 32, 0}, &size, nullptr, 0}), "0 lanes");
  Refused(wrap({data, cpu, 1, type, nullptr, nullptr, 0}), "the shape is null");
  Refused(wrap({data, cpu, 1, type, &negative, nullptr, 0}), "-1");
  Refused(wrap({data, cpu, 1, type, &size, &negative, 0}), "must not be negative");
  Refused(wrap({data, cpu, 1, type, &size, nullptr, 1}), "aligned");
  Refused(wrap({nullptr, cpu, 1, type, &size, nullptr, 0}), "null pointer");
}

TEST(CInterface, RefusesBadCalls) {
  Floats values{1, 2};
  CArray x = Wrap(values, {2}), y;
  const COperator op = MakeOperator("relu");
  const CModel model = MakeModel("Neg");
  const int add = DNNL_OPS_ADD, unknown = 2;
  const char* twice[] = {"axis", "axis"};
  dnnl_ops_array* two[2] = {};
  Refused(dnnl_ops_options_set(MakeOptions({}), "threads", 1), "the options are num_threads, ");
  Refused(dnnl_ops_options_set(MakeOptions({}), "num_threads", 1025), "from 0 to 1024, not 1025");
  Refused(dnnl_ops_operator_create("softmax", twice, twice, 2, COperator().out()), "given twice");
  Refused(dnnl_ops_operator_run(op, nullptr, x.out(), 1, two, 2, nullptr), "1 outputs, not 2");
  Refused(dnnl_ops_operator_run(op, nullptr, x.out(), 1, y.out(), 1, &add), "can be added");
  Refused(dnnl_ops_operator_run(op, nullptr, x.out(), 1, y.out(), 1, &unknown), "requests[0] is 2");
  Refused(dnnl_ops_model_run(model, nullptr, x.out(), 1, y.out(), 1), "2 outputs, not 1");
  Refused(dnnl_ops_model_run(model, MakeOptions({{"is_train", 1}}), x.out(), 1, two, 2),
          "'is_train' is 1, but the model was not loaded with that");
  Refused(dnnl_ops_stream_run(MakeStream(model), nullptr, nullptr, 0, x.out(), 1), "must be null");
  EXPECT_FALSE(y || two[0] || two[1]);
}

TEST(CInterface, TellsALackOfMemoryApart) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer ends the process instead";
  Floats one{1};
  CArray y;
  EXPECT_EQ(dnnl_ops_operator_run(MakeOperator("relu"), nullptr,
                                  Wrap(one, {int64_t{1} << 55}, {0}).out(), 1, y.out(), 1, nullptr),
            DNNL_OPS_OUT_OF_MEMORY)
      << dnnl_ops_last_error();
}

TEST(CInterface, KeepsAMessageForEachThreadAndCutsLongOnes) {
  std::string name = "x";
  while (name.size() < 5000) name += "é";
  Refused(dnnl_ops_options_set(MakeOptions({}), name.c_str(), 0), "é...");
  Refused(dnnl_ops_options_set(MakeOptions({}), name.c_str() + 1, 0), "é...");
  std::thread([] {
    EXPECT_STREQ(dnnl_ops_last_error(), "");
    Refused(dnnl_ops_stream_reset(nullptr), "dnnl_ops_stream_reset: ");
  }).join();
  Refused(DNNL_OPS_ERROR, "dnnl_ops_options_set: ");
}

TEST(CInterface, ExportsInRowMajorOrder) {
  Floats values{1, 2, 3, 4, 5, 6};
  EXPECT_EQ(Exported(Wrap(values, {2, 3}, {1, 2})), (Floats{1, 3, 5, 2, 4, 6}));
  EXPECT_EQ(Exported(Wrap(values, {3}, {0})), (Floats{1, 1, 1}));
}

TEST(CInterface, RandomNumbersFollowTheSeed) {
  Floats values(64, -1);
  const auto draw = [&](int64_t seed, int64_t is_train, int64_t threads) {
    CArray y;  // The hidden output is left out.
    Ok(dnnl_ops_operator_run(
        MakeOperator("LeakyReLU", "act_type", "rrelu"),
        MakeOptions({{"seed", seed}, {"is_train", is_train}, {"num_threads", threads}}),
        Wrap(values, {64}).out(), 1, y.out(), 1, nullptr));
    return Exported(y);
  };
  EXPECT_EQ(draw(-1, 1, 1), draw(-1, 1, 3));
  EXPECT_NE(draw(1, 1, 1), draw(2, 1, 1));
  EXPECT_EQ(draw(1, 0, 1), draw(2, 0, 1));

  const CModel seeded = MakeModel("RandomNormalLike", MakeOptions({{"seed", 1}}));
  const CModel unseeded = MakeModel("RandomNormalLike");
  EXPECT_EQ(FirstOutput(seeded, nullptr), FirstOutput(unseeded, MakeOptions({{"seed", 1}})));
  EXPECT_NE(FirstOutput(seeded, nullptr), FirstOutput(seeded, MakeOptions({{"seed", 2}})));
  EXPECT_NE(FirstOutput(unseeded, nullptr), FirstOutput(unseeded, nullptr));
}

TEST(CInterface, NoResultOrStateHoldsOnToAnInputsMemory) {
  Floats values{1, 2};
  const CModel model = MakeModel("Identity");
  const CStream stream = MakeStream(model);
  const char* name = "x";
  CArray view, first, second;
  dnnl_ops_array* outputs[2] = {};
  {
    CArray x = Wrap(values, {2});
    Ok(dnnl_ops_array_mark_constant(x));
    Ok(dnnl_ops_operator_run(MakeOperator("Flatten"), nullptr, x.out(), 1, view.out(), 1, nullptr));
    Ok(dnnl_ops_model_run(model, nullptr, x.out(), 1, outputs, 2));
    Ok(dnnl_ops_stream_run(stream, &name, x.out(), 1, first.out(), 1));
  }
  values[0] = 9;
  Ok(dnnl_ops_stream_run(stream, nullptr, nullptr, 0, second.out(), 1));
  for (const dnnl_ops_array* result :
       {view.pointer, outputs[0], outputs[1], first.pointer, second.pointer})
    EXPECT_EQ(Exported(result), (Floats{1, 2}));
  for (dnnl_ops_array* output : outputs) dnnl_ops_array_free(output);
}

}  // namespace
}  // namespace dnnl_ops::test
