// The reference for pooling and resizing: every output lists its taps, axis by axis.
#pragma once

#include <algorithm>
#include <cmath>

#include "harness/harness.h"

namespace dnnl_ops::test {

inline const Types kFloatsAndBytes = {kFloat32, kInt8,    kFloat8E4M3, kUint8,     kFloat32,
                                      kFloat64, kFloat16, kBfloat16,   kFloat8E5M2};

inline bool HasGradient(int dtype) { return IsFloating(dtype) && TypeSize(dtype) > 1; }

struct Tap {
  dim_t place;
  double weight = 1;
  // Within the padded window.
  dim_t number = 0;
};

struct WindowAxis {
  dim_t input;
  // For each output.
  std::vector<std::vector<Tap>> taps = {};
  Values divisors = {};
  dim_t kernel = 1;
};

// The taps of each output pixel, in row-major order.
struct Windows {
  explicit Windows(const std::vector<WindowAxis>& axes) {
    for (const WindowAxis& axis : axes) {
      std::vector<std::vector<Tap>> joined;
      Values products;
      for (size_t outer = 0; outer < taps.size(); ++outer) {
        for (size_t i = 0; i < axis.taps.size(); ++i) {
          products.push_back(divisors[outer] * (axis.divisors.empty() ? 1 : axis.divisors[i]));
          joined.emplace_back();
          for (const Tap& a : taps[outer]) {
            for (const Tap& b : axis.taps[i]) {
              joined.back().push_back({a.place * axis.input + b.place, a.weight * b.weight,
                                       a.number * axis.kernel + b.number});
            }
          }
        }
      }
      taps.swap(joined);
      divisors.swap(products);
      plane *= axis.input;
      sizes.push_back(static_cast<dim_t>(axis.taps.size()));
    }
  }

  TShape OutputShape(const TShape& data) const {
    TShape shape = {data[0], data[1]};
    for (const dim_t size : sizes) shape.push_back(size);
    return shape;
  }

  // Calls body(output's offset, its plane's offset in the data, its taps, its divisor).
  template <typename Body>
  void ForEach(const TShape& data, const Body& body) const {
    dim_t output = 0;
    for (dim_t image = 0; image < data[0] * data[1]; ++image) {
      for (size_t i = 0; i < taps.size(); ++i) body(output++, image * plane, taps[i], divisors[i]);
    }
  }

  Expected Sums(const Tensor& x) const {
    Expected y = {Tensor(OutputShape(x.shape), 0.0), 1};
    ForEach(x.shape, [&](dim_t at, dim_t start, const std::vector<Tap>& window, double divisor) {
      for (const Tap& tap : window) y.tensor[at] += tap.weight * x[start + tap.place];
      y.tensor[at] /= divisor;
      y.terms = std::max(y.terms, static_cast<dim_t>(window.size()));
      y.magnitude = std::max(y.magnitude, std::sqrt(window.size()) / std::abs(divisor));
    });
    return y;
  }

  // `slope(output, input)` is a further factor of each tap.
  template <typename Slope>
  Expected Gradient(const Tensor& dy, const TShape& data, const Slope& slope) const {
    Expected dx = {Tensor(data, 0.0), 1};
    std::vector<dim_t> counts(data.Size());
    Values squares(data.Size());
    ForEach(data, [&](dim_t at, dim_t start, const std::vector<Tap>& window, double divisor) {
      for (const Tap& tap : window) {
        const dim_t input = start + tap.place;
        const double factor = slope(at, input) * tap.weight / divisor;
        if (factor == 0) continue;
        dx.tensor[input] += dy[at] * factor;
        dx.terms = std::max(dx.terms, ++counts[input]);
        dx.magnitude = std::max(dx.magnitude, std::sqrt(squares[input] += factor * factor));
      }
    });
    return dx;
  }
  Expected Gradient(const Tensor& dy, const TShape& data) const {
    return Gradient(dy, data, [](dim_t, dim_t) { return 1.0; });
  }

  std::vector<std::vector<Tap>> taps = {{{0}}};
  Values divisors = {1};
  dim_t plane = 1;
  TShape sizes;
};

// A batch, channels and 1 to 3 spatial axes.
inline TShape DrawImages(Random& random, dim_t most_elements, int rank = 0) {
  TShape shape = {random.Pick({1, 1, 2, 3}), random.Size(random.Pick({3, 40, 150}))};
  if (random.OneIn(30)) shape[0] = 0;
  const dim_t pixels = std::max<dim_t>(most_elements / std::max<dim_t>(1, shape.Size()), 1);
  for (const dim_t size : random.Shape(rank > 0 ? rank : random.Pick({1, 2, 2, 3}), pixels)) {
    shape.push_back(size);
  }
  return shape;
}

// Checks a known answer in every way of making the call, with the data repeated in 1, 17 and 72
// channels, which reach different kernels. The tensors have one channel.
inline void CheckAnswer(const char* op, const Attributes& attributes, const Tensor& x,
                        const std::vector<Expected>& outputs, int dtype = kFloat32) {
  const auto generate = [&](Random& random) {
    const dim_t channels = random.Pick({1, 17, 72});
    const auto repeat = [&](Tensor& tensor) {
      const Values once = tensor.values;
      for (tensor.shape[1] = 1; tensor.shape[1] < channels; ++tensor.shape[1]) {
        tensor.values.insert(tensor.values.end(), once.begin(), once.end());
      }
    };
    Call call = {op, attributes, nullptr, {x}, outputs};
    repeat(call.inputs[0]);
    for (Expected& output : call.outputs) repeat(output.tensor);
    return Case{call};
  };
  CheckCases(8, generate, {dtype});
}

}  // namespace dnnl_ops::test
