#include "registration.h"

#include "host.h"

// MXNet calls this once it has checked the interface's version, and then reads the registries.
mxnet::ext::MXReturnValue initialize(int /*version*/) {
  using namespace dnnl_ops::plugin;
  FollowHostThreads();
  RegisterOperator();
  RegisterSubgraph();
  RegisterPartitioner();
  return ext::MX_SUCCESS;
}
