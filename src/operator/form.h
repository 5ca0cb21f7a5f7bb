#pragma once

#include "dnnl_ops/layout.h"
#include "kernels/axis_shape.h"

namespace dnnl_ops {

// A kind of layout, for arrays of any shape. Operators ask for their arrays in a form, which for
// the usual ones is a test of one flag, so that a warm call builds no Layout.
class Form {
 public:
  static Form Plain() { return {false, nullptr}; }
  static Form ChannelsLast() { return {true, nullptr}; }
  // `model` itself for its own shape, and its block and order of axes for others. It must outlive
  // the form.
  static Form Like(const Layout& model) {
    if (model.IsPlain()) return Plain();
    return model.IsChannelsLast() ? ChannelsLast() : Form{false, &model};
  }
  // The same if `model` is dense, and otherwise the dense form that is the cheapest to reach.
  static Form DenseLike(const Layout& model) {
    return model.IsDense() ? Like(model) : NearestDense(model);
  }

  bool is_plain() const { return !channels_last_ && !model_; }
  bool is_channels_last() const { return channels_last_; }
  int block() const { return model_ ? model_->block() : 1; }
  Form Unblocked() const { return block() > 1 ? ChannelsLast() : *this; }

  bool Matches(const Layout& layout) const {
    if (model_) return model_ == &layout || MatchesModel(layout);
    return channels_last_ ? layout.IsChannelsLast() : layout.IsPlain();
  }
  Layout For(const TShape& shape) const;

  // A dense array of this form as rows along `axis`, which is not a blocked one.
  AxisShape RowsAlong(const TShape& shape, int axis) const;

 private:
  Form(bool channels_last, const Layout* model) : channels_last_(channels_last), model_(model) {}
  static Form NearestDense(const Layout& model);
  bool MatchesModel(const Layout& layout) const;

  bool channels_last_;
  const Layout* model_;
};

}  // namespace dnnl_ops
