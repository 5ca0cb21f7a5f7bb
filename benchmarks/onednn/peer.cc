#include <dlfcn.h>

#include <stdexcept>

#include "onednn/families.h"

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

struct Family {
  // As for NameMatches.
  const char* op;
  Contender (*stages)(const Problem& problem, const onednn::StageBuilder& blank);
};

// clang-format off
constexpr Family kFamilies[] = {
    {"Convolution", onednn::Convolution},
    {"Deconvolution", onednn::Convolution},
    {"FullyConnected", onednn::FullyConnected},
    {"FusedConvolution", onednn::Convolution},
    {"FusedDeconvolution", onednn::Convolution},
    {"FusedInvertedResidual", onednn::InvertedResidual},
    {"FusedFullyConnected", onednn::FullyConnected},
    {"QuantizedConvolution", onednn::QuantizedConvolution},
    {"QuantizedFullyConnected", onednn::QuantizedFullyConnected},
    {"batch_dot", onednn::BatchDot},
    {"matmul", onednn::MatMul},
    {"Attention", onednn::Attention},
    {"GatedMLP", onednn::GatedMLP},
    {"Activation", onednn::Pointwise},
    {"LeakyReLU", onednn::Pointwise},
    {"silu", onednn::Pointwise},
    {"hard_swish", onednn::Pointwise},
    {"clip", onednn::Pointwise},
    {"exp", onednn::Pointwise},
    {"_mul_scalar", onednn::Pointwise},
    {"broadcast_*", onednn::Binary},
    {"where", onednn::Where},
    {"softmax", onednn::Softmax},
    {"log_softmax", onednn::Softmax},
    {"LayerNorm", onednn::LayerNorm},
    {"RMSNorm", onednn::LayerNorm},
    {"BatchNorm", onednn::BatchNorm},
    {"GroupNorm", onednn::GroupNorm},
    {"InstanceNorm", onednn::GroupNorm},
    {"sum", onednn::Reduction},
    {"mean", onednn::Reduction},
    {"prod", onednn::Reduction},
    {"max", onednn::Reduction},
    {"min", onednn::Reduction},
    {"norm", onednn::Reduction},
    {"Pooling", onednn::Pooling},
    {"Resize", onednn::Resize},
    {"LRN", onednn::Lrn},
    {"RNN", onednn::Rnn},
    {"transpose", onednn::Transpose},
    {"Concat", onednn::Concat},
    {"slice", onednn::Slice},
    {"SliceChannel", onednn::Split},
    {"_split_v2", onednn::Split},
    {"Pad", onednn::Pad},
    {"channel_shuffle", onednn::ChannelShuffle},
    {"add_n", onednn::Sum},
};
// clang-format on

}  // namespace

std::string PeerName() {
  RequireOneOpenMpRuntime();
  const dnnl::version_t& version = *dnnl::version();
  return "oneDNN " + std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

Contender Peer(const Problem& problem) {
  const onednn::StageBuilder blank(std::make_shared<onednn::Workspace>());
  for (const Family& family : kFamilies) {
    if (NameMatches(problem.layer.op, family.op)) return family.stages(problem, blank);
  }
  return {};
}

}  // namespace dnnl_ops::bench
