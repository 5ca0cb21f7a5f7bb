// Operators as nodes of a oneTBB flow graph. Several images are in flight at once, the two branches
// of each run side by side, and every operator divides its own work among TBB's threads.
#include <dnnl_ops/dnnl_ops.h>
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <iostream>

namespace {

namespace flow = oneapi::tbb::flow;
using dnnl_ops::NDArray;

constexpr int kImages = 4;
constexpr dnnl_ops::dim_t kChannels = 32;

struct Message {
  int image;
  NDArray array;
};

NDArray Filled(const dnnl_ops::TShape& shape, float value) {
  NDArray array(shape);
  std::fill_n(array.Write().data<float>(), shape.Size(), value);
  return array;
}

// A node's body. Its calls share the weight and its packed form.
auto Convolution(dnnl_ops::dim_t side) {
  const auto both = [](dnnl_ops::dim_t size) {
    return "(" + std::to_string(size) + "," + std::to_string(size) + ")";
  };
  const dnnl_ops::NodeAttrs attrs =
      dnnl_ops::MakeAttrs("Convolution", {{"kernel", both(side)},
                                          {"pad", both(side / 2)},
                                          {"num_filter", std::to_string(kChannels)},
                                          {"no_bias", "True"}});
  return [attrs, weight = Filled({kChannels, kChannels, side, side}, 1.0f / kChannels)](
             const Message& in) {
    return Message{in.image, dnnl_ops::Invoke(attrs, {}, {in.array, weight})[0]};
  };
}

}  // namespace

int main() try {
  dnnl_ops::SetNumThreads(oneapi::tbb::this_task_arena::max_concurrency());
  dnnl_ops::SetParallelFor([](int count, const std::function<void(int)>& task) {
    // Isolated, so that a thread which waits here does not start another node meanwhile.
    oneapi::tbb::this_task_arena::isolate([&] { oneapi::tbb::parallel_for(0, count, task); });
  });

  using Pair = std::tuple<Message, Message>;
  const auto image_of = [](const Message& message) { return message.image; };
  const dnnl_ops::NodeAttrs add = dnnl_ops::MakeAttrs("elemwise_add");
  const dnnl_ops::NodeAttrs largest = dnnl_ops::MakeAttrs("max");
  float results[kImages];

  flow::graph graph;
  flow::broadcast_node<Message> source(graph);
  flow::function_node<Message, Message> wide(graph, flow::unlimited, Convolution(3));
  flow::function_node<Message, Message> narrow(graph, flow::unlimited, Convolution(1));
  flow::join_node<Pair, flow::key_matching<int>> join(graph, image_of, image_of);
  flow::function_node<Pair> sink(graph, flow::unlimited, [&](const Pair& pair) {
    const auto& [left, right] = pair;
    const std::vector<NDArray> sum = dnnl_ops::Invoke(add, {}, {left.array, right.array});
    dnnl_ops::Invoke(largest, {}, sum)[0].SyncCopyToCPU(&results[left.image], 1);
  });
  flow::make_edge(source, wide);
  flow::make_edge(source, narrow);
  flow::make_edge(wide, flow::input_port<0>(join));
  flow::make_edge(narrow, flow::input_port<1>(join));
  flow::make_edge(join, sink);

  for (int image = 0; image < kImages; ++image)
    source.try_put({image, Filled({1, kChannels, 56, 56}, static_cast<float>(image + 1))});
  graph.wait_for_all();
  dnnl_ops::SetParallelFor(nullptr);

  // Nine taps and one, each of which gives the image's value.
  std::cout.precision(3);
  for (const float result : results) std::cout << result << " ";
  std::cout << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
