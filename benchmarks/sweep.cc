#include "sweep.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <sstream>

#include "problem.h"

namespace dnnl_ops::bench {
namespace {

// The upper bounds keep the sweep to minutes; below the lower one, a call is mostly overhead.
constexpr double kMaxFlops = 1e9;
constexpr size_t kMaxElements = 4 << 20;
constexpr size_t kMinElements = 4 << 10;

using Sizes = std::vector<dim_t>;

std::string Join(const Sizes& sizes, const char* separator = "x") {
  std::string text;
  for (const dim_t size : sizes) text += (text.empty() ? "" : separator) + std::to_string(size);
  return text;
}

std::string Tuple(const Sizes& sizes) { return "(" + Join(sizes, ",") + ")"; }

// Writes a case's operator, shapes and attributes. Draws are kept in sequenced expressions (<< and
// braces), and off the standard distributions, whose results differ between libraries.
class Generator {
 public:
  explicit Generator(uint64_t seed) : engine_(seed) {}

  void Conv3x3(std::ostream& line) {
    const dim_t pad = Pick({1, 1, 1, 0});
    line << "Convolution " << Join(Image(Channels(16, 512), 2)) << " kernel=(3,3)"
         << " pad=" << Tuple({pad, pad}) << " num_filter=" << Channels(16, 512);
  }

  void Conv(std::ostream& line) {
    struct Form {
      Sizes kernel;
      dim_t stride;
      dim_t dilate;
      bool first_layer;
    };
    const auto form = Pick<Form>({{{1, 1}, 1, 1, false},
                                  {{1, 1}, 1, 1, false},
                                  {{1, 1}, 1, 1, false},
                                  {{1, 1}, 2, 1, false},
                                  {{3, 3}, 2, 1, false},
                                  {{3, 3}, 1, 2, false},
                                  {{5, 5}, 1, 1, false},
                                  {{1, 7}, 1, 1, false},
                                  {{7, 1}, 1, 1, false},
                                  {{3}, 1, 1, false},
                                  {{5}, 2, 1, false},
                                  {{3, 3, 3}, 1, 1, false},
                                  {{3, 3}, 1, 1, true},
                                  {{3, 3}, 2, 1, true},
                                  {{7, 7}, 2, 1, true}});
    const size_t rank = form.kernel.size();
    Sizes pad;
    for (const dim_t size : form.kernel) pad.push_back(size / 2 * form.dilate);
    line << "Convolution "
         << Join(Image(form.first_layer ? Pick({1, 3, 3, 4}) : Channels(8, 1024), rank))
         << " kernel=" << Tuple(form.kernel) << " stride=" << Tuple(Sizes(rank, form.stride))
         << " dilate=" << Tuple(Sizes(rank, form.dilate)) << " pad=" << Tuple(pad)
         << " num_filter=" << Channels(8, form.first_layer ? 96 : 1024);
  }

  void Grouped(std::ostream& line) {
    const dim_t width = Pick({1, 1, 1, 1, 1, 2, 4, 8, 12, 16, 24});
    const dim_t groups = width == 1 ? Channels(16, 1024) : Size(2, 32);
    const dim_t kernel = width == 1 ? Pick({3, 3, 5, 7}) : 3;
    line << "Convolution " << Join(Image(width * groups, 2))
         << " kernel=" << Tuple({kernel, kernel}) << " stride=" << Tuple(Sizes(2, Pick({1, 1, 2})))
         << " pad=" << Tuple(Sizes(2, kernel / 2)) << " num_filter=" << width * groups
         << " num_group=" << groups;
  }

  void Deconv(std::ostream& line) {
    line << "Deconvolution " << Join(Image(Channels(16, 512), 2))
         << Pick({" kernel=(4,4) stride=(2,2) pad=(1,1)", " kernel=(2,2) stride=(2,2)",
                  " kernel=(3,3) stride=(2,2) pad=(1,1) adj=(1,1)", " kernel=(3,3) pad=(1,1)"})
         << " num_filter=" << (OneIn(6) ? 3 : Channels(8, 256));
  }

  void Matmul(std::ostream& line) {
    if (!OneIn(3)) {
      line << "FullyConnected " << Join({OneIn(2) ? Batch() : Size(32, 1024), Channels(32, 4096)})
           << " num_hidden=" << Channels(10, 4096);
      return;
    }
    const dim_t batch = Size(2, 128);
    const dim_t length = Size(9, 400);
    const dim_t depth = Channels(16, 128);
    const std::string heads = Join({batch, length, depth});
    if (OneIn(2)) {
      line << "batch_dot " << heads << "," << heads << " transpose_b=True";
    } else {
      line << "batch_dot " << Join({batch, length, length}) << "," << heads;
    }
  }

  void Pointwise(std::ostream& line) {
    const std::string shape = Join(OneIn(2) ? Image(Channels(8, 512), 2) : Tokens());
    if (OneIn(3)) {
      line << "LeakyReLU " << shape << " act_type=" << Pick({"leaky", "elu", "gelu"});
    } else {
      line << "Activation " << shape
           << " act_type=" << Pick({"relu", "sigmoid", "tanh", "softrelu", "log_sigmoid", "mish"});
    }
  }

  void Rowwise(std::ostream& line) {
    if (OneIn(3)) {
      line << "LayerNorm " << Join(Tokens());
      return;
    }
    line << Pick({"softmax ", "log_softmax "});
    if (OneIn(4)) {
      line << Join(Image(Size(2, 150), 2)) << " axis=1";
    } else {
      line << Join({Size(1, 4096), Size(5, 50000)});
    }
  }

  void Movement(std::ostream& line) {
    Sizes image = Image(Channels(3, 512), 2);
    const std::string first = Join(image);
    switch (Pick({0, 1, 2, 3})) {
      case 0:
        line << "transpose " << first << " axes=" << Pick({"(0,2,3,1)", "(0,3,1,2)", "(0,2,1,3)"});
        break;
      case 1:
        line << "transpose " << Join({Size(16, 3000), Size(16, 3000)});
        break;
      case 2:
        image[1] = Channels(3, 512);
        line << "Concat " << first << "," << Join(image) << " dim=1 num_args=2";
        break;
      default:
        line << "add_n " << first << "," << first
             << (OneIn(3) ? "," + first + " num_args=3" : " num_args=2");
    }
  }

  void Pooling(std::ostream& line) {
    struct Form {
      size_t rank;
      dim_t kernel;  // 0 for global pooling.
      dim_t stride;
      dim_t pad;
    };
    const dim_t length = Size(2, 128);
    const auto form = Pick<Form>({{2, 2, 2, 0},
                                  {2, 2, 2, 0},
                                  {2, 3, 2, 0},
                                  {2, 3, 2, 1},
                                  {2, 3, 1, 1},
                                  {2, 5, 1, 2},
                                  {2, 4, 4, 0},
                                  {2, 0, 0, 0},
                                  {3, 2, 2, 0},
                                  {1, 3, 2, 1},
                                  {1, length, length, 0},
                                  {1, length, 1, length / 2}});
    Sizes image = Image(Channels(1, 1024), form.rank);
    image[2] = std::max(image[2], form.kernel);
    const auto each = [&](dim_t entry) { return Tuple(Sizes(form.rank, entry)); };
    line << "Pooling " << Join(image);
    if (form.kernel == 0) {
      line << " global_pool=True pool_type=avg";
      return;
    }
    line << " kernel=" << each(form.kernel) << " stride=" << each(form.stride)
         << " pad=" << each(form.pad)
         << Pick({" pool_type=avg", " pool_type=avg count_include_pad=False", " @mode=inference",
                  " indices=window @mode=train"});
  }

 private:
  bool OneIn(uint64_t count) { return engine_() % count == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  // Each doubling is as likely as the next.
  dim_t Size(double low, double high) {
    return std::lround(low * std::pow(high / low, static_cast<double>(engine_() % 1001) / 1000));
  }
  dim_t Batch() { return Size(1, 32); }
  // Half are multiples of eight, as most real layers' are.
  dim_t Channels(double low, double high) {
    const dim_t channels = Size(low, high);
    return OneIn(2) ? (channels + 7) / 8 * 8 : channels;
  }
  Sizes Tokens() { return {Batch(), Size(7, 512), Channels(32, 2048)}; }
  Sizes Image(dim_t channels, size_t rank) {
    const dim_t side = rank == 1 ? Size(50, 4000) : rank == 2 ? Size(7, 160) : Size(6, 32);
    Sizes sizes = {Batch(), channels, side};
    while (sizes.size() < rank + 2) sizes.push_back(OneIn(3) ? side + Size(1, 20) : side);
    return sizes;
  }

  std::mt19937_64 engine_;
};

bool IsWithinBounds(const Case& layer) {
  const size_t largest = ShapesOf(layer).LargestSize();
  return largest >= kMinElements && largest <= kMaxElements &&
         Flops(layer, Pass::kForward) <= kMaxFlops;
}

}  // namespace

std::vector<Case> RandomCases(int count, uint64_t seed) {
  constexpr std::pair<const char*, void (Generator::*)(std::ostream&)> kFamilies[] = {
      {"conv3x3", &Generator::Conv3x3},     {"conv", &Generator::Conv},
      {"grouped", &Generator::Grouped},     {"deconv", &Generator::Deconv},
      {"matmul", &Generator::Matmul},       {"conv", &Generator::Conv},
      {"pointwise", &Generator::Pointwise}, {"rowwise", &Generator::Rowwise},
      {"matmul", &Generator::Matmul},       {"movement", &Generator::Movement},
      {"pooling", &Generator::Pooling}};
  Generator generator(seed);
  std::vector<Case> cases;
  while (cases.size() < static_cast<size_t>(count)) {
    const auto& [family, write] = kFamilies[cases.size() % std::size(kFamilies)];
    std::ostringstream line;
    line << family << " random-" << cases.size() + 1 << " ";
    (generator.*write)(line);
    Case layer = ParseCase(line.str());
    if (IsWithinBounds(layer)) cases.push_back(std::move(layer));
  }
  return cases;
}

}  // namespace dnnl_ops::bench
