#include "operator/call.h"

#include <chrono>
#include <new>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "ndarray/convert.h"
#include "primitive/movement/reorder.h"
#include "runtime/log.h"
#include "runtime/thread_choice.h"

namespace dnnl_ops {

using detail::Array;

namespace {

// Whether the n-th element of each, in plain order, is at the same address.
bool Coincide(const Array& a, const Array& b) {
  if (&a == &b) return true;
  if (a.data() != b.data() || a.dtype() != b.dtype() || a.size() != b.size()) return false;
  if (!a.layout() || !b.layout()) return false;
  return (a.layout()->IsPlain() && b.layout()->IsPlain()) || *a.layout() == *b.layout();
}

std::string Describe(const std::string& name, const Array& array) {
  return array.layout() ? StrCat(name, " ", *array.layout())
                        : StrCat(name, " ", array.shape(), " view of ", array.storage().layout());
}

}  // namespace

void RunOperator(const Op& op, const NodeAttrs& attrs, const OpContext& ctx, List<NDArray> inputs,
                 List<OpReqType> req, List<NDArray> outputs) {
  ForgetKernels();
  bool checked = false;
  try {
    const ThreadsScope threads(ctx.threads);
    Call call(op, attrs, ctx, inputs, req, outputs);
    op.type_rule(call);
    op.shape_rule(call);
    call.CheckOutputMemory();
    checked = true;
    GetVerbose() > 0 ? call.RunLogged() : call.Run();
  } catch (const std::runtime_error& error) {
    if (checked) throw;  // Not misuse: it may be a host's own exception, from one of its hooks.
    FailInOperator(op, attrs, error);
  }
}

Call::Call(const Op& op, const NodeAttrs& attrs, const OpContext& ctx, List<NDArray> inputs,
           List<OpReqType> req, List<NDArray> outputs)
    : Node(op, attrs, inputs, req, outputs),
      op_(op),
      ctx_(ctx),
      uses_(scratch_.Take<Use>(input_count() + output_count())) {
  for (int i = 0; i < input_count() + output_count(); ++i) {
    uses_[i].copy = nullptr;
    uses_[i].loans = nullptr;
    uses_[i].written = false;
  }
  for (int i = 0; i < output_count(); ++i) {
    OutputUse(i).wanted = Requests(i) && OutputArray(i).size() > 0;
  }
}

// Here, so that the version rises even if a kernel fails half way.
Call::~Call() {
  for (int i = 0; i < input_count(); ++i) {
    if (InputUse(i).written) InputArray(i).storage().NoteWrite();
    if (InputUse(i).loans) InputUse(i).loans->~WeightLoans();
  }
  for (int i = 0; i < output_count(); ++i) {
    if (OutputUse(i).written) OutputArray(i).storage().NoteWrite();
  }
}

void Call::Refuse(const std::string& reason) const { Fail(Title(op_, attrs()), ": ", reason); }

void Call::CheckOutputMemory() const {
  for (int i = 0; i < output_count(); ++i) {
    if (!Wants(i)) continue;
    const Array& array = OutputArray(i);
    if (!array.IsWritable()) {
      Fail("elements of ", Describe(OutputName(i), array), " may coincide, so it can only be read");
    }
    for (int j = 0; j < i; ++j) {
      if (Wants(j) && array.RangeOverlaps(OutputArray(j)) && ShareElements(array, OutputArray(j))) {
        Fail("outputs ", OutputName(j), " and ", OutputName(i), " overlap in memory");
      }
    }
  }
}

void Call::Run() {
  bool wanted = signature().modified_inputs != 0;
  for (int i = 0; i < output_count(); ++i) wanted |= Wants(i);
  if (!wanted) return;
  bool empty = false;
  for (int i = 0; i < input_count(); ++i) empty |= Size(i) == 0;

  if (!empty) {
    op_.run(*this);
  } else if (op_.run_on_empty) {
    op_.run_on_empty(*this);
  } else {
    for (int i = 0; i < output_count(); ++i) Broadcast(i, nullptr, 0);
  }
  for (int i = 0; i < input_count(); ++i) {
    const Use& use = InputUse(i);
    if (use.written && use.copy)
      ScatterAs(InputArray(i), use.copy_dtype, use.copy, *use.copy_layout, false);
  }
  // Last, because these outputs may overlap inputs.
  for (int i = 0; i < output_count(); ++i) {
    const Use& use = OutputUse(i);
    if (use.copy) ScatterAs(OutputArray(i), use.copy_dtype, use.copy, *use.copy_layout, Adds(i));
  }
}

void Call::RunLogged() {
  const auto start = std::chrono::steady_clock::now();
  Run();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  std::string line =
      StrCat(Title(op_, attrs()), " ",
             TypeName(input_count() > 0 ? Type(0) : FindOutputType(0).value_or(kFloat32)), ": ");
  std::string notes;
  for (int i = 0; i < input_count(); ++i) {
    line += (i > 0 ? ", " : "") + Describe(InputName(i), InputArray(i));
    if (InputUse(i).copy)
      notes += (InputUse(i).copy_dtype == Type(i) ? "; reordered " : "; converted ") + InputName(i);
  }
  const char* separator = " -> ";
  for (int i = 0; i < output_count(); ++i) {
    if (!Requests(i)) continue;
    line += std::exchange(separator, ", ") + Describe(OutputName(i), OutputArray(i));
    if (!OutputUse(i).copy) continue;
    const bool converted = OutputUse(i).copy_dtype != OutputArray(i).dtype();
    notes += (Adds(i)     ? "; added to "
              : converted ? "; converted "
                          : "; reordered ") +
             OutputName(i);
  }
  separator = "; ran ";
  for (const std::string& kernel : LastKernels()) line += std::exchange(separator, ", ") + kernel;
  for (int i = 0; i < input_count(); ++i) {
    const WeightLoans* loans = InputUse(i).loans;
    if (loans == nullptr) continue;
    const std::string name = InputName(i);
    if (loans->converted.had_to_fill()) notes += "; reordered " + name;
    if (loans->packs.had_to_fill()) notes += "; packed " + name;
    if (!loans->keeps_packs && !ctx_.is_train) {
      notes += "; no pack of " + name + " is kept, since writes to it could go unseen";
    }
  }
  Log(StrCat(line, notes, "; ", time.count(), " us"));
}

Form Call::CommonForm() const {
  const auto counts = [&](int input) { return Shape(input).ndim() == Shape(0).ndim(); };
  Form common = Form::Plain();
  for (int i = 0; i < input_count() && common.is_plain(); ++i) {
    if (counts(i)) common = FormOf(i);
  }
  const Layout* output = Wants(0) ? OutputArray(0).layout() : nullptr;
  if (!output || common.Matches(*output) || CanRelabel(0)) return common;
  for (int i = 0; i < input_count(); ++i) {
    if (counts(i) && FormOf(i).Matches(*output)) return FormOf(i);
  }
  return common;
}

const Layout* Call::Keep(const Layout& layout) {
  return new (scratch_.Take<Layout>(1)) Layout(layout);
}

// One full block of channels is channels-last too, and whoever asked for that expects no block.
const Layout* Call::AsSeenIn(Form form, const Layout& layout) {
  return layout.block() == form.block() ? &layout : Keep(form.For(layout.shape()));
}

void Call::MakeCopy(Use& use, const Array& array, Form form, int dtype) {
  use.copy_layout = Keep(form.For(array.shape()));
  use.copy_dtype = dtype;
  use.copy = scratch_.TakeBytes(use.copy_layout->Span() * TypeSize(dtype));
}

Source Call::ReadCopy(int input, Form form, int dtype) {
  Use& use = InputUse(input);
  if (!use.copy || use.copy_dtype != dtype || !form.Matches(*use.copy_layout)) {
    MakeCopy(use, InputArray(input), form, dtype);
    GatherAs(InputArray(input), dtype, use.copy, *use.copy_layout);
  }
  return {use.copy, use.copy_layout};
}

Source Call::ReadWithLayout(int input, Form form) {
  const Array& array = InputArray(input);
  const Layout* own = array.layout();
  if (own && form.Matches(*own) && SeenType(array) == array.dtype())
    return {array.data(), AsSeenIn(form, *own)};
  return ReadCopy(input, form, SeenType(array));
}

void Call::CheckWritableInput(int input) const {
  if (InputArray(input).IsWritable()) return;
  Refuse(StrCat("elements of ", Describe(InputName(input), InputArray(input)),
                " may coincide, so it can only be read"));
}

void* Call::Update(int input, Form form, int dtype) {
  CheckWritableInput(input);
  const Array& array = InputArray(input);
  const auto shares = [&](const Array& other) {
    return array.RangeOverlaps(other) && ShareElements(array, other);
  };
  const auto refuse = [&](const std::string& other) {
    Refuse(StrCat(InputName(input), " is changed in place, so it must not overlap ", other));
  };
  for (int i = 0; i < input_count(); ++i) {
    if (i != input && shares(InputArray(i))) refuse(InputName(i));
  }
  for (int i = 0; i < output_count(); ++i) {
    if (Wants(i) && shares(OutputArray(i))) refuse(OutputName(i));
  }
  InputUse(input).written = true;
  return const_cast<void*>(ReadAs(input, form, dtype));
}

void* Call::Modify(int input, int dtype) {
  CheckWritableInput(input);
  ReadCopy(input, Form::Plain(), dtype);
  InputUse(input).written = true;
  return InputUse(input).copy;
}

void Call::ReadInto(int input, void* dst, const Layout& layout, bool accumulate) {
  const Array& array = InputArray(input);
  // A Sink is an input's own memory only where every element is already in its place.
  if (dst != array.data()) array.Gather(dst, layout, accumulate);
}

Weights Call::ReadWeightsAs(int input, Form form, int dtype, int reading) {
  const Array& array = InputArray(input);
  WeightLoans*& loans = InputUse(input).loans;
  if (loans == nullptr) loans = new (scratch_.Take<WeightLoans>(1)) WeightLoans();
  loans->keeps_packs = !ctx_.is_train && array.storage().CanKeepPacks();
  if (!loans->keeps_packs) return {ReadAs(input, form, dtype), nullptr};
  loans->packs.Open(array, reading);
  if (array.layout() && form.Matches(*array.layout()) && dtype == array.dtype()) {
    return {array.data(), &loans->packs};
  }

  const Layout layout = form.For(array.shape());
  PackFormat format;
  format.bytes = layout.Span() * TypeSize(dtype);
  loans->converted.Open(array, reading);
  const auto convert = [&](void* copy) { GatherAs(array, dtype, copy, layout); };
  return {loans->converted.Get(format, std::cref(convert)), &loans->packs};
}

// The system maps a page's neighbours too, so a few hundred rows would bring back a whole table.
void Call::NoteLookedUp(int first, int count) const {
  if (ctx_.is_train || !InputArray(first).storage().packs().is_occupied()) return;
  for (int input = first; input < first + count; ++input) InputArray(input).storage().SwapOut();
}

void Call::AppendIdentity(int input, std::vector<int64_t>* words) const {
  const Array& array = InputArray(input);
  const Storage& storage = array.storage();
  words->insert(words->end(),
                {static_cast<int64_t>(storage.id()), static_cast<int64_t>(storage.stamp()),
                 array.data() - storage.data()});
  words->insert(words->end(), array.shape().begin(), array.shape().end());
  words->insert(words->end(), array.layout()->strides().begin(), array.layout()->strides().end());
}

bool Call::CollidesWithInput(const Array& array, InPlace in_place) const {
  for (int i = 0; i < input_count(); ++i) {
    const Array& input = InputArray(i);
    if (array.RangeOverlaps(input) && (in_place == InPlace::kNo || !Coincide(array, input))) {
      return true;
    }
  }
  return false;
}

InPlace Call::InPlaceOnlyOver(int input, int output) const {
  for (int other = 0; other < input_count(); ++other) {
    if (other != input && OutputArray(output).RangeOverlaps(InputArray(other))) return InPlace::kNo;
  }
  return InPlace::kYes;
}

bool Call::CanRelabel(int output) const {
  const Array& array = OutputArray(output);
  return !keeps_layouts_ && !Adds(output) && array.storage().CanRelabel() &&
         !CollidesWithInput(array, InPlace::kNo);
}

Form Call::OutputForm(int output, Form preferred) const {
  const Layout* own = OutputArray(output).layout();
  return !own || preferred.Matches(*own) || CanRelabel(output) ? preferred : Form::Like(*own);
}

Sink Call::Open(int output, Form form, int dtype, InPlace in_place, bool can_add) {
  const Array& array = OutputArray(output);
  Use& use = OutputUse(output);
  use.written = true;
  const Layout* own = array.layout();
  const bool converts = dtype != array.dtype();
  if (own && form.Matches(*own)) {
    if (!converts && (can_add || !Adds(output)) && !CollidesWithInput(array, in_place)) {
      return {array.data(), AsSeenIn(form, *own), Adds(output)};
    }
  } else if (CanRelabel(output)) {
    const Layout layout = form.For(array.shape());
    if (layout.IsDense()) {
      array.storage().Relabel(layout);
      if (!converts) return {array.data(), array.layout(), false};
    }
  }
  MakeCopy(use, array, form, dtype);
  return {use.copy, use.copy_layout, false};
}

void Call::WriteFrom(int output, const void* src, const Layout& layout) {
  const Sink sink = WriteOrAdd(output, OutputForm(output, Form::Plain()));
  RunReorder(SeenType(OutputArray(output)), src, layout, sink.data, *sink.layout, sink.accumulate);
}

void Call::Broadcast(int output, const void* values, int axis) {
  if (!Wants(output)) return;
  const TShape& shape = OutputArray(output).shape();
  TShape strides(shape.ndim(), 0);
  if (values) strides[axis] = 1;
  static constexpr int64_t kZeroOfAnyType = 0;
  WriteFrom(output, values ? values : &kZeroOfAnyType, Layout::Strided(shape, strides));
}

}  // namespace dnnl_ops
