#include "onednn/workspace.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "timing.h"

namespace dnnl_ops::bench::onednn {
namespace {

constexpr auto kF32 = dnnl::memory::data_type::f32;

using Tag = dnnl::memory::format_tag;

Tag BlockedTag(const Dims& dims) {
  constexpr Tag kTags[2][3] = {{Tag::nCw8c, Tag::nChw8c, Tag::nCdhw8c},
                               {Tag::nCw16c, Tag::nChw16c, Tag::nCdhw16c}};
  return kTags[GetIsa() == Isa::kAvx512 ? 1 : 0][dims.size() - 3];
}

dnnl::memory::data_type TypeOf(int dtype) {
  using Type = dnnl::memory::data_type;
  static const std::map<int, Type> types = {
      {kFloat32, Type::f32},   {kFloat64, Type::f64},        {kFloat16, Type::f16},
      {kBfloat16, Type::bf16}, {kFloat8E5M2, Type::f8_e5m2}, {kFloat8E4M3, Type::f8_e4m3},
      {kInt8, Type::s8},       {kUint8, Type::u8},           {kBool, Type::u8},
      {kInt32, Type::s32}};
  const auto found = types.find(dtype);
  if (found == types.end())
    throw std::runtime_error(std::string("oneDNN has no ") + TypeName(dtype));
  return found->second;
}

dnnl::stream& Stream() {
  static dnnl::stream stream(Engine());
  return stream;
}

void ReorderNow(dnnl::memory from, dnnl::memory to) {
  dnnl::reorder(from, to).execute(Stream(), from, to);
  Stream().wait();
}

Desc DescOfLayout(const Layout& layout) {
  return Strided(DimsOf(layout.shape()), DimsOf(layout.strides()));
}

bool IsSameWork(const Descriptor& a, const Descriptor& b) {
  if (a.get_kind() != b.get_kind() || std::string(a.impl_info_str()) != b.impl_info_str()) {
    return false;
  }
  using dnnl::query;
  constexpr query kArrays[] = {query::src_md,      query::weights_md,      query::dst_md,
                               query::diff_src_md, query::diff_weights_md, query::diff_dst_md};
  return std::all_of(std::begin(kArrays), std::end(kArrays), [&](query array) {
    return a.query_md(array, 0) == b.query_md(array, 0) &&
           a.query_md(array, 1) == b.query_md(array, 1);
  });
}

// A deconvolution's name ends with that of the convolution under it.
bool IsReference(const Descriptor& descriptor) {
  const std::string name = descriptor.impl_info_str();
  return name.compare(name.rfind('+') + 1, 4, "ref:") == 0;
}

}  // namespace

const dnnl::engine& Engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

const dnnl::primitive_attr& Attributes() {
  static const dnnl::primitive_attr attributes = [] {
    dnnl::primitive_attr result;
    result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return result;
  }();
  return attributes;
}

Desc Strided(const Dims& dims, const Dims& strides) { return {dims, kF32, strides}; }
Desc Plain(const Dims& dims) {
  return DescOfLayout(Layout::Plain(TShape(dims.begin(), dims.end())));
}
Desc Any(const Dims& dims) { return {dims, kF32, dnnl::memory::format_tag::any}; }

Desc ChannelsLast(const Dims& dims) {
  return DescOfLayout(Layout::ChannelsLast(TShape(dims.begin(), dims.end())));
}

Desc Blocked(const Dims& dims) {
  if (dims.size() < 3 || dims.size() > 5) return Plain(dims);
  return {dims, kF32, BlockedTag(dims)};
}

Desc Typed(const Desc& desc, int dtype) {
  const Dims dims = desc.get_dims();
  if (desc.get_format_kind() == dnnl::memory::format_kind::any)
    return {dims, TypeOf(dtype), Tag::any};
  if (desc.get_inner_nblks() > 0) return {dims, TypeOf(dtype), BlockedTag(dims)};
  return {dims, TypeOf(dtype), desc.get_strides()};
}

void* Workspace::Allocate(size_t bytes) {
  const auto elements = static_cast<dim_t>((bytes + sizeof(float) - 1) / sizeof(float));
  return buffers_.emplace_back(Zeros(Layout::Plain({elements})).Write()).raw();
}

dnnl::memory Workspace::New(const Desc& desc) {
  return {desc, Engine(), Allocate(desc.get_size())};
}

dnnl::memory Workspace::Input(const NDArray& array, const Desc& plain, const Desc& wanted) {
  const ReadAccess access = array.Read();
  for (const Copy& copy : copies_) {
    if (copy.source.Read().raw() != access.raw()) continue;
    // Two plain descriptions, such as a matrix and its transpose, are of the same bytes.
    if (wanted == plain && copy.memory.get_desc() == copy.plain) {
      return {wanted, Engine(), copy.memory.get_data_handle()};
    }
    if (copy.plain == plain && copy.memory.get_desc() == wanted) return copy.memory;
  }
  dnnl::memory memory = New(wanted);
  ReorderNow({plain, Engine(), const_cast<void*>(access.raw())}, memory);
  copies_.push_back({array, plain, memory});
  return memory;
}

dnnl::memory Workspace::Scratchpad(const Desc& desc) {
  if (desc.get_size() > scratch_bytes_) {
    scratch_bytes_ = desc.get_size();
    scratch_ = Allocate(scratch_bytes_);
    for (const dnnl::memory& scratchpad : scratchpads_) scratchpad.set_data_handle(scratch_);
  }
  return scratchpads_.emplace_back(desc, Engine(), scratch_);
}

void Program::Add(const Descriptor& descriptor, const Arguments& arguments) {
  Step step;
  creation_seconds_ += Seconds([&] { step.primitive = dnnl::primitive(descriptor.get()); });
  Arguments all = arguments;
  if (descriptor.scratchpad_desc().get_size() > 0) {
    all.emplace_back(DNNL_ARG_SCRATCHPAD, workspace_->Scratchpad(descriptor.scratchpad_desc()));
  }
  for (const auto& [role, memory] : all) {
    if (!memory) continue;
    step.arguments.push_back({role, memory.get()});
    held_.push_back(memory);
  }
  steps_.push_back(step);
  const bool is_reorder = descriptor.get_kind() == dnnl::primitive::kind::reorder;
  kernels_ += kernels_.empty() ? "" : " ";
  kernels_ += is_reorder ? "reorder" : descriptor.impl_info_str();
}

void Program::AddReorder(const dnnl::memory& from, const dnnl::memory& to) {
  Add(dnnl::reorder::primitive_desc(from, to, Attributes()),
      {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

dnnl::memory Program::ChangingInput(const NDArray& array, const Desc& plain, const Desc& wanted) {
  dnnl::memory source = Input(array, plain, plain);
  if (wanted == plain) return source;
  dnnl::memory packed = Temporary(wanted);
  AddReorder(source, packed);
  return packed;
}

dnnl::memory Program::Output(const Desc& desc, const Desc& plain) {
  results_.push_back({Temporary(desc), plain});
  return results_.back().memory;
}

dnnl::memory Program::OutputOver(const NDArray& start, const Desc& desc) {
  dnnl::memory result = Output(desc);
  results_.back().start = Input(start, desc);
  return result;
}

dnnl::memory Program::PlainOutput(const Desc& desc, const Desc& plain) {
  dnnl::memory result = Output(plain, plain);
  if (desc == plain) return result;
  return final_reorders_.emplace_back(Temporary(desc), result).first;
}

Candidate Program::Finish() {
  for (const auto& [from, to] : final_reorders_) AddReorder(from, to);
  const auto self = std::make_shared<Program>(*this);
  Candidate candidate;
  // The C call, because the C++ one builds this argument list anew each time. With OpenMP it
  // returns when the work is done, so there is no stream to wait for.
  candidate.run = [self, stream = Stream().get()] {
    for (const Step& step : self->steps_) {
      dnnl::error::wrap_c_api(
          dnnl_primitive_execute(step.primitive.get(), stream,
                                 static_cast<int>(step.arguments.size()), step.arguments.data()),
          "oneDNN could not run a primitive");
    }
  };
  candidate.results = [self, run = candidate.run] {
    std::vector<NDArray> arrays;
    for (const Result& result : self->results_) {
      if (result.start) {
        ReorderNow(result.start, result.memory);
        run();
      }
      const Dims dims = result.plain.get_dims();
      const WriteAccess access = arrays.emplace_back(TShape(dims.begin(), dims.end())).Write();
      ReorderNow(result.memory, {Typed(result.plain, kFloat32), Engine(), access.raw()});
    }
    return arrays;
  };
  candidate.kernels = [run = candidate.run, kernels = kernels_] {
    run();
    return kernels;
  };
  candidate.creation_seconds = creation_seconds_;
  return candidate;
}

void StageBuilder::Offer(const Describe& describe, const Bind& bind) {
  Offered offer{{}, bind, 0};
  try {
    offer.seconds = Seconds([&] { offer.descriptor = describe(); });
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_unimplemented) return;
    throw;
  }
  const auto same = [&](const Offered& other) {
    return IsSameWork(offer.descriptor, other.descriptor);
  };
  if (std::none_of(offers_.begin(), offers_.end(), same)) offers_.push_back(offer);
}

Stage StageBuilder::Finish() {
  const bool only_references =
      std::all_of(offers_.begin(), offers_.end(),
                  [](const Offered& offer) { return IsReference(offer.descriptor); });
  Stage stage;
  for (const Offered& offer : offers_) {
    if (IsReference(offer.descriptor) && !only_references) continue;
    Program program(workspace_);
    offer.bind(offer.descriptor, program);
    stage.push_back(program.Finish());
    stage.back().creation_seconds += offer.seconds;
    stage.back().is_reference = only_references;
  }
  return stage;
}

}  // namespace dnnl_ops::bench::onednn
