#include "io/onnx/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include "graph/program/size_limit.h"
#include "io/bytes.h"
#include "io/onnx/external_data.h"
#include "io/onnx/wire.h"

namespace dnnl_ops::io::onnx {
namespace {

template <typename T>
std::string_view BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Gives back the pages that hold nothing else. They read as zeros from then on.
void DiscardPages(std::string_view bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t last = (start + bytes.size()) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

}  // namespace

std::optional<int> FindTypeFlagOfOnnx(int64_t onnx_type) {
  constexpr std::pair<int, int> kHeld[] = {
      {1, kFloat32},     {2, kUint8},    {3, kInt8},     {6, kInt32},     {7, kInt64},
      {9, kBool},        {10, kFloat16}, {11, kFloat64}, {16, kBfloat16}, {17, kFloat8E4M3},
      {19, kFloat8E5M2}, {21, kUint8},   {22, kInt8}};
  for (const auto& [number, flag] : kHeld) {
    if (number == onnx_type) return flag;
  }
  return std::nullopt;
}

std::string LackOfType(int64_t onnx_type) {
  constexpr std::pair<int, const char*> kOthers[] = {
      {4, "uint16"},     {5, "int16"},       {8, "string"}, {12, "uint32"}, {13, "uint64"},
      {14, "complex64"}, {15, "complex128"}, {21, "uint4"}, {22, "int4"}};
  for (const auto& [number, name] : kOthers) {
    if (number == onnx_type) return StrCat("the element type ", name, " is not supported");
  }
  return StrCat("ONNX's element type ", onnx_type, " is not supported");
}

int TypeFlagOfOnnx(int64_t onnx_type) {
  const std::optional<int> flag = FindTypeFlagOfOnnx(onnx_type);
  if (!flag) Fail(LackOfType(onnx_type));
  return *flag;
}

struct TensorReader::Fields {
  std::vector<int64_t> sizes;
  int64_t type = 0;
  std::string_view raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  // Narrower types have an entry for each element, with their bits at the low end.
  std::vector<int64_t> integers;
  int64_t is_external = 0;
  ExternalData::Entries external;
};

Tensor TensorReader::Read(std::string_view message, std::string* name) {
  Fields fields;
  std::string_view text;
  for (Message tensor(message); tensor.Next();) {
    tensor.Read(1, &fields.sizes);
    tensor.Read(2, &fields.type);
    tensor.Read(4, &fields.floats);
    tensor.Read(5, &fields.integers);
    tensor.Read(7, &fields.integers);
    if (tensor.Read(8, &text)) *name = text;
    tensor.Read(9, &fields.raw);
    tensor.Read(10, &fields.doubles);
    if (tensor.Read(13, &text)) fields.external[FieldOf(text, 1)] = FieldOf(text, 2);
    tensor.Read(14, &fields.is_external);
  }
  return InContext(StrCat("tensor '", *name, "'"), [&] { return TensorOf(fields); });
}

Tensor TensorReader::TensorOf(const Fields& fields) {
  const int dtype = TypeFlagOfOnnx(fields.type);
  const TShape shape(fields.sizes.begin(), fields.sizes.end());
  if (!HasFourBits(fields.type)) return {ArrayOf(fields, shape, dtype), fields.type, shape};
  const auto count = static_cast<dim_t>(Layout::Plain(shape).Size());
  return InContext(StrCat("as ", shape, " elements of 4 bits"), [&] {
    return Tensor{ArrayOf(fields, {count / 2 + count % 2}, kUint8), fields.type, shape};
  });
}

NDArray TensorReader::ArrayOf(const Fields& fields, const TShape& shape, int dtype) {
  if (fields.is_external != 0) {
    Require(external_ != nullptr, "it has external data, but the model was not read from a file");
    CountBytes(graph::CheckedBytes(shape, dtype, "its data"));
    return external_->Read(fields.external, shape, dtype);
  }
  if (!fields.raw.empty()) {
    NDArray array = FromBytes(fields.raw, shape, dtype);
    if (external_ != nullptr) DiscardPages(fields.raw);
    return array;
  }
  if (dtype == kFloat32) return FromBytes(BytesOf(fields.floats), shape, dtype);
  if (dtype == kFloat64) return FromBytes(BytesOf(fields.doubles), shape, dtype);
  std::string bytes;
  for (const int64_t& integer : fields.integers)
    bytes.append(reinterpret_cast<const char*>(&integer), TypeSize(dtype));
  return FromBytes(bytes, shape, dtype);
}

NDArray TensorReader::FromBytes(std::string_view bytes, const TShape& shape, int dtype) {
  const Layout layout = Layout::Plain(shape);
  Require(bytes.size() % TypeSize(dtype) == 0 && bytes.size() / TypeSize(dtype) == layout.Size(),
          "it has ", bytes.size(), " bytes of data, which is not what ", TypeName(dtype), " ",
          shape, " takes");
  CountBytes(static_cast<int64_t>(bytes.size()));
  Input input(bytes);
  return ByteReader(input).ReadArray(layout, dtype, "the data");
}

void TensorReader::CountBytes(int64_t bytes) {
  total_bytes_ = graph::CheckedBytes({total_bytes_ + bytes}, kUint8, "all weights together");
}

}  // namespace dnnl_ops::io::onnx
