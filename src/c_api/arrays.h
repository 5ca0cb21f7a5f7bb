// Arrays, and their descriptions, on their way into and out of the C interface.
#pragma once

#include <memory>
#include <vector>

#include "dnnl_ops/c_api.h"
#include "dnnl_ops/graph.h"

struct dnnl_ops_array {
  dnnl_ops::NDArray array;
};

namespace dnnl_ops::c_api {

std::vector<NDArray> ReadInputs(dnnl_ops_array* const* inputs, size_t count);

// A caller's list of outputs. The handles for its null entries are made before the run, so that
// nothing can fail once a stream or an optimizer has changed its state.
class Outputs {
 public:
  Outputs(dnnl_ops_array** entries, size_t count);

  // NDArray() stands for a null entry.
  std::vector<NDArray> Targets() const;
  // Gives each null entry its result, if it has one.
  void Deliver(const std::vector<NDArray>& results);

 private:
  dnnl_ops_array** entries_;
  std::vector<std::unique_ptr<dnnl_ops_array>> handles_;
};

// A list of dnnl_ops_port, with what they point to.
class PortList {
 public:
  explicit PortList(std::vector<InputInfo> infos);
  PortList(const PortList&) = delete;
  PortList& operator=(const PortList&) = delete;

  size_t size() const { return ports_.size(); }
  void Show(const dnnl_ops_port** ports, size_t* count) const;

 private:
  std::vector<InputInfo> infos_;
  std::vector<dnnl_ops_port> ports_;
};

}  // namespace dnnl_ops::c_api
