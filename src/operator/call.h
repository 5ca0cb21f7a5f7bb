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
  MathMode math_mode() const { return ctx_.math_mode ? *ctx_.math_mode : GetMathMode(); }
  // For kernels that have no 16-bit or float8 form: from here on, all such arrays are read and
  // written as float32 copies, and rounded once at the end.
  void Widen() { widens_ = true; }
  // The type in which Read gives input 0.
  int dtype() const { return SeenType(InputArray(0)); }
  // For faults that show only in the arrays' values. No output may have been written yet.
  [[noreturn]] void Refuse(const std::string& reason) const;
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
    return ReadAs(input, form, SeenType(InputArray(input)));
  }
  // Converted as by RunCast, if it has another type.
  const void* ReadAs(int input, Form form, int dtype) {
    const detail::Array& array = InputArray(input);
    const Layout* own = array.layout();
    return own && dtype == array.dtype() && form.Matches(*own) ? array.data()
                                                               : ReadCopy(input, form, dtype).data;
  }
  Source ReadWithLayout(int input, Form form);
  // Copies or adds an input of `layout`'s shape, in its own type, straight to where it is needed.
  void ReadInto(int input, void* dst, const Layout& layout, bool accumulate);
  // As Read, with a store for packs if they can be kept. `reading` is as for PackLoan::Open.
  Weights ReadWeights(int input, Form form, int reading = 0) {
    return ReadWeightsAs(input, form, SeenType(InputArray(input)), reading);
  }
  Weights ReadWeightsAs(int input, Form form, int dtype, int reading = 0);
  // Follows a look-up in a table, which is `count` inputs from `first` on. If an output layer has
  // packed the same table, the pages that the look-up brought back leave memory again.
  void NoteLookedUp(int first, int count = 1) const;
  // Adds words that differ whenever the values of a strided input may, for the key of a pack that
  // is kept with another input.
  void AppendIdentity(int input, std::vector<int64_t>* words) const;
  // A plain copy of one of the signature's modified inputs, which is stored back at the end. Call
  // it before writing any output, since it refuses an array that can only be read.
  void* Modify(int input, int dtype);
  // The same for a kernel that can work in the array's own memory, which it gets if that has this
  // form and type. It also refuses an array that shares elements with another of the call.
  void* Update(int input, Form form, int dtype);

  // False for kNullOp, an empty array, or an output that these attributes do not have.
  bool Wants(int output) const { return output < output_count() && OutputUse(output).wanted; }
  // Memory for a kernel to overwrite, or null if the output is not wanted.
  void* Write(int output, Form form, InPlace in_place = InPlace::kNo) {
    return Wants(output) ? WriteAs(output, form, SeenType(OutputArray(output)), in_place) : nullptr;
  }
  // The same for values of `dtype`, which are converted as by RunCast after any kAddTo.
  void* WriteAs(int output, Form form, int dtype, InPlace in_place = InPlace::kNo) {
    return Wants(output) ? Open(output, form, dtype, in_place, false).data : nullptr;
  }
  // For kernels that can add, and an output that is wanted.
  Sink WriteOrAdd(int output, Form form, InPlace in_place = InPlace::kNo) {
    return Open(output, form, SeenType(OutputArray(output)), in_place, true);
  }
  // For a kernel that may write over this input and no other.
  InPlace InPlaceOnlyOver(int input, int output) const;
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

  struct WeightLoans {
    bool keeps_packs;
    PackLoan packs;
    // Weights in another form or type than the kernel's are converted once, and kept like a pack.
    PackLoan converted;
  };

  // What has been done with an input or an output.
  struct Use {
    void* copy;
    const Layout* copy_layout;
    WeightLoans* loans;
    int copy_dtype;
    bool wanted;
    bool written;
  };

  Call(const Op& op, const NodeAttrs& attrs, const OpContext& ctx, List<NDArray> inputs,
       List<OpReqType> req, List<NDArray> outputs);
  void CheckOutputMemory() const;
  void CheckWritableInput(int input) const;
  void Run();
  void RunLogged();

  Use& InputUse(int input) const { return uses_[input]; }
  Use& OutputUse(int output) const { return uses_[input_count() + output]; }
  const Layout* AsSeenIn(Form form, const Layout& layout);
  int SeenType(const detail::Array& array) const {
    return widens_ ? ComputeType(array.dtype()) : array.dtype();
  }
  void MakeCopy(Use& use, const detail::Array& array, Form form, int dtype);
  Source ReadCopy(int input, Form form, int dtype);
  bool CollidesWithInput(const detail::Array& array, InPlace in_place) const;
  bool CanRelabel(int output) const;
  Sink Open(int output, Form form, int dtype, InPlace in_place, bool can_add);

  const Op& op_;
  const OpContext& ctx_;
  Scratch scratch_;
  Use* uses_;
  bool keeps_layouts_ = false;
  bool widens_ = false;
};

// Op::run for kernels that compute on float32 and float64 arrays alone.
template <void (*kRun)(Call&)>
void Widened(Call& call) {
  call.Widen();
  kRun(call);
}

}  // namespace dnnl_ops
