// Operators by name, for C.
#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "c_api/arrays.h"
#include "c_api/boundary.h"
#include "c_api/options.h"
#include "dnnl_ops/dlpack.h"
#include "dnnl_ops/registry.h"

using namespace dnnl_ops;
using namespace dnnl_ops::c_api;

struct dnnl_ops_operator {
  NodeAttrs attrs;
  PortList inputs;
  PortList outputs;
};

namespace {

static_assert(int{DNNL_OPS_MAX_NDIM} == TShape::kMaxRank);

PortList PortsNamed(const std::vector<std::string>& names) {
  std::vector<InputInfo> infos;
  infos.reserve(names.size());
  for (const std::string& name : names) infos.push_back({name});
  return PortList(std::move(infos));
}

OpReqType RequestAt(const int* requests, size_t index) {
  const int request = requests != nullptr ? requests[index] : DNNL_OPS_WRITE;
  if (request == DNNL_OPS_SKIP) return kNullOp;
  if (request == DNNL_OPS_WRITE) return kWriteTo;
  Require(request == DNNL_OPS_ADD, "requests[", index, "] is ", request,
          ", and not DNNL_OPS_SKIP, DNNL_OPS_WRITE or DNNL_OPS_ADD");
  return kAddTo;
}

// The shapes and types of a list of arrays.
struct Forms {
  std::vector<TShape> shapes;
  std::vector<int> types;

  void Add(const TShape& shape, int dtype) {
    shapes.push_back(shape);
    types.push_back(dtype);
  }
};

Forms InferOutputs(const NodeAttrs& attrs, Forms inputs) {
  return {InferShape(attrs, &inputs.shapes), InferType(attrs, &inputs.types)};
}

// Returns `outputs`, with a new array for each one that is to be written and is none.
std::vector<NDArray> Run(const NodeAttrs& attrs, const OpContext& context,
                         const std::vector<NDArray>& inputs, const std::vector<OpReqType>& requests,
                         std::vector<NDArray> outputs) {
  std::vector<size_t> missing;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (requests[i] == kNullOp || !outputs[i].is_none()) continue;
    Require(requests[i] != kAddTo, "outputs[", i, "] is null, so nothing can be added to it");
    missing.push_back(i);
  }
  // This way the arrays are not filled with zeros first.
  if (missing.size() == outputs.size()) return Invoke(attrs, context, inputs);
  if (!missing.empty()) {
    Forms given;
    for (const NDArray& input : inputs) given.Add(input.shape(), input.dtype());
    const Forms made = InferOutputs(attrs, std::move(given));
    for (const size_t i : missing) outputs[i] = NDArray(made.shapes.at(i), made.types.at(i));
  }
  Invoke(attrs, context, inputs, requests, outputs);
  return outputs;
}

}  // namespace

dnnl_ops_status dnnl_ops_operator_create(const char* name, const char* const* keys,
                                         const char* const* values, size_t count,
                                         dnnl_ops_operator** op) {
  return Guard(__func__, [&] {
    Given(op, "op");
    std::unordered_map<std::string, std::string> dict;
    for (size_t i = 0; i < count; ++i) {
      const char* key = GivenEntry(keys, i, "keys");
      Require(dict.emplace(key, GivenEntry(values, i, "values")).second, "the key '", key,
              "' is given twice");
    }
    const NodeAttrs attrs = MakeAttrs(Given(name, "name"), dict);
    *op =
        new dnnl_ops_operator{attrs, PortsNamed(ListInputs(attrs)), PortsNamed(ListOutputs(attrs))};
  });
}

dnnl_ops_status dnnl_ops_operator_inputs(const dnnl_ops_operator* op, const dnnl_ops_port** ports,
                                         size_t* count) {
  return Guard(__func__, [&] { Given(op, "op")->inputs.Show(ports, count); });
}

dnnl_ops_status dnnl_ops_operator_outputs(const dnnl_ops_operator* op, const dnnl_ops_port** ports,
                                          size_t* count) {
  return Guard(__func__, [&] { Given(op, "op")->outputs.Show(ports, count); });
}

dnnl_ops_status dnnl_ops_operator_infer(const dnnl_ops_operator* op, const DLTensor* inputs,
                                        size_t input_count, size_t index, DLDataType* dtype,
                                        int32_t* ndim, int64_t* shape) {
  return Guard(__func__, [&] {
    Given(dtype, "dtype");
    Given(ndim, "ndim");
    Given(shape, "shape");
    GivenList(inputs, input_count, "inputs");
    Forms given;
    for (size_t i = 0; i < input_count; ++i)
      given.Add(detail::DLPackShape(inputs[i]), detail::FromDLPackType(inputs[i].dtype));
    const Forms made = InferOutputs(Given(op, "op")->attrs, std::move(given));
    Require(index < made.shapes.size(), "the index is ", index, ", but the operator has ",
            made.shapes.size(), " outputs");
    *dtype = detail::ToDLPackType(made.types[index]);
    *ndim = made.shapes[index].ndim();
    std::copy(made.shapes[index].begin(), made.shapes[index].end(), shape);
  });
}

dnnl_ops_status dnnl_ops_operator_run(const dnnl_ops_operator* op, const dnnl_ops_options* options,
                                      dnnl_ops_array* const* inputs, size_t input_count,
                                      dnnl_ops_array** outputs, size_t output_count,
                                      const int* requests) {
  return Guard(__func__, [&] {
    const size_t all = Given(op, "op")->outputs.size();
    Require(output_count <= all, "the operator has ", all, " outputs, not ", output_count);
    Outputs results(outputs, output_count);
    std::vector<OpReqType> wanted(all, kNullOp);
    for (size_t i = 0; i < output_count; ++i) wanted[i] = RequestAt(requests, i);
    std::vector<NDArray> targets = results.Targets();
    targets.resize(all);
    results.Deliver(Run(op->attrs, ContextOf(OptionsAt(options)), ReadInputs(inputs, input_count),
                        wanted, std::move(targets)));
  });
}

void dnnl_ops_operator_free(dnnl_ops_operator* op) { delete op; }
