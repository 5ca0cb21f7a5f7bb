#include "primitive/window/lp.h"

#include <cmath>

#include "primitive/elements.h"

namespace dnnl_ops {
namespace {

// Sets result[i] = formula(i, power), where power(v) is v^exponent.
template <typename T, typename Formula>
void Tabulate(T* result, int64_t count, double exponent, const Formula& formula) {
  const auto run = [&](int64_t cycles, const auto& power) {
    ParallelForElements(count, count * cycles, [&](int64_t begin, int64_t end) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) result[i] = formula(i, power);
    });
  };
  if (exponent == 1) return run(1, [](T v) { return v; });
  if (exponent == 2) return run(1, [](T v) { return v * v; });
  if (exponent == 3) return run(1, [](T v) { return v * v * v; });
  if (exponent == 0.5) return run(2, [](T v) { return std::sqrt(v); });
  if (exponent == 1.0 / 3) return run(50, [](T v) { return std::cbrt(v); });
  run(50, [exponent](T v) { return static_cast<T>(std::pow(static_cast<double>(v), exponent)); });
}

template <typename T>
void Forward(const WindowProblem& problem, Norm norm, const T* x, T* y) {
  Scratch scratch;
  T* powers = scratch.Take<T>(problem.InputSize());
  Tabulate(powers, problem.InputSize(), norm.p, [=](int64_t i, const auto& power) {
    return power(norm.absolute ? std::abs(x[i]) : x[i]);
  });
  RunSumPooling(problem, powers, y);
  Tabulate(y, problem.OutputSize(), 1 / norm.p,
           [=](int64_t i, const auto& power) { return power(y[i]); });
}

// dx = x^(p - 1) times the sum of dy / y^(p - 1) over the windows that hold x.
template <typename T>
void Backward(const WindowProblem& problem, Norm norm, const T* dy, const T* x, const T* y, T* dx) {
  if (norm.p == 1 && !norm.absolute) return RunWindowsTransposed(problem, dy, dx);
  Scratch scratch;
  T* shares = scratch.Take<T>(problem.OutputSize());
  Tabulate(shares, problem.OutputSize(), norm.p - 1,
           [=](int64_t i, const auto& power) { return y[i] == 0 ? 0 : dy[i] / power(y[i]); });
  RunWindowsTransposed(problem, shares, dx);
  Tabulate(dx, problem.InputSize(), norm.p - 1, [=](int64_t i, const auto& power) {
    if (!norm.absolute) return dx[i] * power(x[i]);
    return x[i] == 0 ? 0 : dx[i] * std::copysign(power(std::abs(x[i])), x[i]);
  });
}

}  // namespace

void RunLpPooling(const WindowProblem& problem, Norm norm, const void* x, void* y) {
  WithFloatType(problem.dtype, [&](auto type) {
    using T = decltype(type);
    Forward(problem, norm, static_cast<const T*>(x), static_cast<T*>(y));
  });
}

void RunLpPoolingBackward(const WindowProblem& problem, Norm norm, const void* dy, const void* x,
                          const void* y, void* dx) {
  WithFloatType(problem.dtype, [&](auto type) {
    using T = decltype(type);
    Backward(problem, norm, static_cast<const T*>(dy), static_cast<const T*>(x),
             static_cast<const T*>(y), static_cast<T*>(dx));
  });
}

}  // namespace dnnl_ops
