#include "c_api/arrays.h"

#include <utility>

#include "c_api/boundary.h"
#include "dnnl_ops/dlpack.h"

namespace dnnl_ops::c_api {

std::vector<NDArray> ReadInputs(dnnl_ops_array* const* inputs, size_t count) {
  std::vector<NDArray> arrays;
  arrays.reserve(count);
  for (size_t i = 0; i < count; ++i) arrays.push_back(GivenEntry(inputs, i, "inputs")->array);
  return arrays;
}

Outputs::Outputs(dnnl_ops_array** entries, size_t count)
    : entries_(GivenList(entries, count, "outputs")), handles_(count) {
  for (size_t i = 0; i < count; ++i) {
    if (entries[i] == nullptr) handles_[i] = std::make_unique<dnnl_ops_array>();
  }
}

std::vector<NDArray> Outputs::Targets() const {
  std::vector<NDArray> targets(handles_.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    if (entries_[i] != nullptr) targets[i] = entries_[i]->array;
  }
  return targets;
}

void Outputs::Deliver(const std::vector<NDArray>& results) {
  for (size_t i = 0; i < handles_.size(); ++i) {
    if (handles_[i] == nullptr || results[i].is_none()) continue;
    handles_[i]->array = results[i];
    entries_[i] = handles_[i].release();
  }
}

PortList::PortList(std::vector<InputInfo> infos) : infos_(std::move(infos)) {
  for (const InputInfo& info : infos_) {
    ports_.push_back({info.name.c_str(), detail::ToDLPackType(info.dtype), info.shape.ndim(),
                      info.shape.begin()});
  }
}

void PortList::Show(const dnnl_ops_port** ports, size_t* count) const {
  Given(ports, "ports");
  *Given(count, "count") = ports_.size();
  *ports = ports_.data();
}

}  // namespace dnnl_ops::c_api

using namespace dnnl_ops;
using namespace dnnl_ops::c_api;

dnnl_ops_status dnnl_ops_array_wrap(const DLTensor* tensor, dnnl_ops_array** array) {
  return Guard(__func__, [&] {
    Given(array, "array");
    *array = new dnnl_ops_array{FromDLPack(*Given(tensor, "tensor"))};
  });
}

dnnl_ops_status dnnl_ops_array_mark_constant(dnnl_ops_array* array) {
  return Guard(__func__, [&] { Given(array, "array")->array.MarkConstant(); });
}

dnnl_ops_status dnnl_ops_array_export(const dnnl_ops_array* array, DLManagedTensor** tensor) {
  return Guard(__func__, [&] {
    Given(tensor, "tensor");
    *tensor = ToDLPack(Given(array, "array")->array.Reorder2Default());
  });
}

void dnnl_ops_array_free(dnnl_ops_array* array) { delete array; }
