#include <dlfcn.h>

#include <stdexcept>

#include "onednn/workspace.h"

namespace dnnl_ops::bench {
namespace {

// Two runtimes would keep two teams of threads, each spinning while the other works. LLVM's also
// serves GCC's entry points, which is how a Clang build gets by with one.
void RequireOneOpenMpRuntime() {
  Dl_info gnu{};
  Dl_info llvm{};
  if (dladdr(dlsym(RTLD_DEFAULT, "GOMP_parallel"), &gnu) != 0 &&
      dladdr(dlsym(RTLD_DEFAULT, "__kmpc_fork_call"), &llvm) != 0 &&
      gnu.dli_fbase != llvm.dli_fbase) {
    throw std::runtime_error(std::string("two OpenMP runtimes are in use, ") + gnu.dli_fname +
                             " and " + llvm.dli_fname + "; build with oneDNN's compiler");
  }
}

}  // namespace

std::string PeerName() {
  RequireOneOpenMpRuntime();
  const dnnl::version_t& version = *dnnl::version();
  return "oneDNN " + std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

Contender Peer(const Problem& problem) {
  const onednn::StageBuilder blank(std::make_shared<onednn::Workspace>());
  switch (problem.layer.kind) {
    case Kind::kConvolution:
    case Kind::kDeconvolution:
      return onednn::Convolution(problem, blank);
    case Kind::kFullyConnected:
      return onednn::FullyConnected(problem, blank);
    case Kind::kBatchDot:
      return onednn::BatchDot(problem, blank);
    case Kind::kActivation:
    case Kind::kLeakyRelu:
      return onednn::Pointwise(problem, blank);
    case Kind::kSoftmax:
    case Kind::kLogSoftmax:
      return onednn::Softmax(problem, blank);
    case Kind::kLayerNorm:
      return onednn::LayerNorm(problem, blank);
    case Kind::kTranspose:
      return onednn::Transpose(problem, blank);
    case Kind::kConcat:
      return onednn::Concat(problem, blank);
    case Kind::kSum:
      return onednn::Sum(problem, blank);
  }
  return {};
}

}  // namespace dnnl_ops::bench
