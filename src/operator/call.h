// One call of an operator. This is the one place that deals with req, aliasing, views, layouts,
// empty arrays, versions and the verbose log: an operator asks for each array in the form that its
// kernel takes, and gets the array's own memory where that is possible and safe, or else scratch.
#pragma once

#include "dnnl_ops/op_types.h"
#include "ndarray/packs.h"
#include "operator/form.h"
#include "operator/node.h"
#include "primitive/weights.h"
#include "runtime/scratch.h"

namespace dnnl_ops {

// Checks the arguments against the operator's rules, and runs it.
void RunOperator(const Op& op, const NodeAttrs& attrs, const OpContext& ctx, List<NDArray> inputs,
                 List<OpReqType> req, List<NDArray> outputs);

// Whether a kernel may write exactly over an input.
enum class InPlace { kNo, kYes };

struct Source {
  const void* data;
  const Layout* layout;
};

struct Sink {
  void* data;
  const Layout* layout;
  // The kernel must add to what is there.
  bool accumulate;
};

class Call : public Node {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  const OpContext& ctx() const { return ctx_; }
  int dtype() const { return InputArray(0).dtype(); }
  int64_t Size(int input) const { return static_cast<int64_t>(InputArray(input).size()); }
  // Memory, and a copy of a layout, that last until the call ends.
  Scratch& scratch() { return scratch_; }
  const Layout* Keep(const Layout& layout);

  // Null for a view that no strides describe.
  const Layout* LayoutOf(int input) const { return InputArray(input).layout(); }
  // The dense form that a light operator inherits from an input.
  Form FormOf(int input) const {
    const Layout* layout = LayoutOf(input);
    return layout ? Form::DenseLike(*layout) : Form::Plain();
  }
  // That of the first input that is not plain, among those of input 0's rank. Where output 0 is
  // bound to the form of another of them, that one, which spares a reorder.
  Form CommonForm() const;

  const void* Read(int input, Form form) {
    const detail::Array& array = InputArray(input);
    const Layout* own = array.layout();
    return own && form.Matches(*own) ? array.data() : ReadCopy(input, form).data;
  }
  Source ReadWithLayout(int input, Form form);
  // Copies or adds an input of `layout`'s shape straight to where it is needed.
  void ReadInto(int input, void* dst, const Layout& layout, bool accumulate);
  // As Read, with a store for packs if they can be kept. `reading` is as for PackLoan::Open.
  Weights ReadWeights(int input, Form form, int reading = 0);

  // False for kNullOp, an empty array, or an output that these attributes do not have.
  bool Wants(int output) const { return output < output_count() && OutputUse(output).wanted; }
  // Memory for a kernel to overwrite, or null if the output is not wanted.
  void* Write(int output, Form form, InPlace in_place = InPlace::kNo) {
    return Wants(output) ? Open(output, form, in_place, false).data : nullptr;
  }
  // For kernels that can add, and an output that is wanted.
  Sink WriteOrAdd(int output, Form form, InPlace in_place = InPlace::kNo) {
    return Open(output, form, in_place, true);
  }
  // For kernels that write any layout: `preferred` if the output can take it, or else its own form.
  Form OutputForm(int output, Form preferred) const;
  // Delivers finished values in any layout, as plain if the output can take that.
  void WriteFrom(int output, const void* src, const Layout& layout);
  // Gives the output the values of a vector along `axis`, or zeros if `values` is null.
  void Broadcast(int output, const void* values, int axis);
  // No output will be relabelled.
  void KeepLayouts() { keeps_layouts_ = true; }

 private:
  friend void RunOperator(const Op&, const NodeAttrs&, const OpContext&, List<NDArray>,
                          List<OpReqType>, List<NDArray>);

  // What has been done with an input or an output.
  struct Use {
    void* copy;
    const Layout* copy_layout;
    bool wanted;
    bool written;
  };

  Call(const Op& op, const NodeAttrs& attrs, const OpContext& ctx, List<NDArray> inputs,
       List<OpReqType> req, List<NDArray> outputs);
  void CheckOutputMemory() const;
  void Run(const Op& op);
  void RunLogged(const Op& op);

  Use& InputUse(int input) const { return uses_[input]; }
  Use& OutputUse(int output) const { return uses_[input_count() + output]; }
  const Layout* AsSeenIn(Form form, const Layout& layout);
  void MakeCopy(Use& use, const detail::Array& array, Form form);
  Source ReadCopy(int input, Form form);
  bool CollidesWithInput(const detail::Array& array, InPlace in_place) const;
  bool CanRelabel(int output) const;
  Sink Open(int output, Form form, InPlace in_place, bool can_add);

  const OpContext& ctx_;
  Scratch scratch_;
  Use* uses_;
  bool keeps_layouts_ = false;
  int weights_input_ = -1;
  bool keeps_packs_ = false;
  PackLoan packs_;
  // Weights in another form than the kernel's are reordered once, and kept like a pack.
  PackLoan reordered_weights_;
};

}  // namespace dnnl_ops
