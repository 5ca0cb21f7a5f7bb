#include "operator/form.h"

#include "base/axes.h"

namespace dnnl_ops {

Form Form::NearestDense(const Layout& model) {
  const bool channels_adjoin =
      model.shape().ndim() > 2 && (model.block() > 1 || model.strides()[1] == 1);
  return channels_adjoin ? ChannelsLast() : Plain();
}

bool Form::MatchesModel(const Layout& layout) const {
  return layout.shape() == model_->shape() ? layout == *model_ : layout == For(layout.shape());
}

Layout Form::For(const TShape& shape) const {
  if (!model_) return channels_last_ ? Layout::ChannelsLast(shape) : Layout::Plain(shape);
  if (shape == model_->shape()) return *model_;
  if (block() > 1) return Layout::Blocked(shape, block());
  return Layout::Permuted(shape, StorageOrder(*model_));
}

AxisShape Form::RowsAlong(const TShape& shape, int axis) const {
  AxisShape rows{1, shape[axis], 1};
  for (int other = 0; other < shape.ndim(); ++other) {
    if (other < axis) rows.outer *= shape[other];
    if (other > axis) rows.inner *= shape[other];
  }
  if (is_plain() || (axis == 0 && channels_last_)) return rows;
  const int64_t count = rows.rows();
  if (model_) {
    rows.inner = rows.axis == 1 ? 1 : model_->strides()[axis];
  } else {
    rows.inner = axis == 1 ? 1 : rows.inner * shape[1];
  }
  rows.outer = count / rows.inner;
  return rows;
}

}  // namespace dnnl_ops
