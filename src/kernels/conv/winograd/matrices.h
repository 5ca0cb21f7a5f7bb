// The transforms' matrices, derived at compile time from the points of interpolation (Toom-Cook).
#pragma once

#include "kernels/conv/winograd/transforms.h"

namespace dnnl_ops::conv::winograd {

// A form with n points uses the first n - 1 of these, and infinity. The pair 1/2 and -2 has about
// a sixth of the error of the usual 2 and -2.
constexpr double kPoints[kMostPoints - 1] = {0, 1, -1, 0.5, -2};

struct Matrix {
  int rows;
  int columns;
  float at[kMostPoints][kMostPoints];
};

// Row i evaluates a polynomial of `terms` coefficients at point i. With `lagrange`, it also divides
// by the point's distances to the others, which keeps fractions out of the input's transform.
static constexpr Matrix Evaluation(int points, int terms, bool lagrange) {
  Matrix matrix{points, terms, {}};
  for (int i = 0; i < points - 1; ++i) {
    double value = 1;
    for (int other = 0; other < points - 1 && lagrange; ++other) {
      if (other != i) value /= kPoints[i] - kPoints[other];
    }
    for (int term = 0; term < terms; ++term, value *= kPoints[i]) {
      matrix.at[i][term] = static_cast<float>(value);
    }
  }
  matrix.at[points - 1][terms - 1] = 1;
  return matrix;
}

// Row i is the polynomial whose roots are all finite points but point i.
static constexpr Matrix Interpolation(int points) {
  Matrix matrix{points, points, {}};
  for (int i = 0; i < points; ++i) {
    float* polynomial = matrix.at[i];
    polynomial[0] = 1;
    for (int root = 0; root < points - 1; ++root) {
      for (int term = points - 1; term >= 0 && root != i; --term) {
        polynomial[term] = (term > 0 ? polynomial[term - 1] : 0) -
                           static_cast<float>(kPoints[root]) * polynomial[term];
      }
    }
  }
  return matrix;
}

static constexpr Matrix Transposed(const Matrix& matrix) {
  Matrix result{matrix.columns, matrix.rows, {}};
  for (int i = 0; i < matrix.rows; ++i) {
    for (int j = 0; j < matrix.columns; ++j) result.at[j][i] = matrix.at[i][j];
  }
  return result;
}

static constexpr Matrix MatrixOf(Transform transform, Form form) {
  const Matrix g = Evaluation(form.points(), form.taps, true);
  const Matrix a = Evaluation(form.points(), form.outputs, false);
  switch (transform) {
    case Transform::kFilter:
      return g;
    case Transform::kFilterGradient:
      return Transposed(g);
    case Transform::kOutput:
      return Transposed(a);
    case Transform::kOutputGradient:
      return a;
    default:
      return Interpolation(form.points());
  }
}

}  // namespace dnnl_ops::conv::winograd
