// A module that uses the library before main, after it, and while its threads end.
#include <cstdio>
#include <cstdlib>

#include "dnnl_ops/graph.h"
#include "dnnl_ops/registry.h"

namespace dnnl_ops::test {
namespace {

constexpr dim_t kSide = 96;

NDArray Ones() { return Invoke(MakeAttrs("_ones", {{"shape", "(96,96)"}}), {}, {})[0]; }

void ExpectSquared(const NDArray& square) {
  if (square.Read().data<float>()[kSide * kSide - 1] == kSide) return;
  std::fputs("a wrong result\n", stderr);
  std::_Exit(1);
}

// Keeps an array with its pack, and a graph with its plan.
class User {
 public:
  User() : ones_(Ones()), graph_(Squaring(ones_)) { Compute(); }
  User(const User&) = delete;
  User& operator=(const User&) = delete;
  ~User() { Compute(); }  // NOLINT(bugprone-exception-escape): that would fail the test.

  void Compute() const {
    ExpectSquared(Invoke(Linear(), {}, {Ones(), ones_})[0]);
    ExpectSquared(graph_.Run({ones_})[0]);
  }

 private:
  static NodeAttrs Linear() {
    return MakeAttrs("FullyConnected", {{"num_hidden", "96"}, {"no_bias", "True"}});
  }
  static Graph Squaring(const NDArray& weight) {
    Graph graph;
    graph.AddOutput("y",
                    graph.AddNode(Linear(), {graph.AddInput("x"), graph.AddConstant(weight)})[0]);
    return graph;
  }

  NDArray ones_;
  CompiledGraph graph_;
};

const User static_user;

}  // namespace

extern "C" void ComputeOnce() { const User user; }

extern "C" void ComputeAgainWhenTheThreadEnds() { thread_local const User user; }

}  // namespace dnnl_ops::test
