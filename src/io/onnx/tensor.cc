#include "io/onnx/tensor.h"

#include <algorithm>
#include <charconv>

#include <map>
#include <optional>

#include "graph/size_limit.h"
#include "io/bytes.h"
#include "io/onnx/wire.h"
#include "ndarray/array.h"

namespace dnnl_ops::io::onnx {
namespace {

constexpr size_t kLeastMappedBytes = size_t{64} << 10;
// Each stays open, and every run checks it.
constexpr size_t kMostMappedFiles = 8;

template <typename T>
std::string_view BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

size_t ParseCount(std::string_view key, std::string_view text) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  Require(error == std::errc() && end == text.data() + text.size(), "its external ", key, " '",
          text, "' is not a count of bytes");
  return count;
}

// Links are followed, since one could lead anywhere too.
std::filesystem::path PathWithin(const std::filesystem::path& folder, const std::string& location) {
  const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
  Require(!relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
              location.find('\0') == std::string::npos,
          "the path leaves the model's folder");
  std::error_code error;
  const std::filesystem::path root = std::filesystem::canonical(folder, error);
  std::filesystem::path path = error ? root : std::filesystem::canonical(root / relative, error);
  Require(!error, "cannot be opened: ", error.message());
  Require(std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first == root.end(),
          "the path is a link that leaves the model's folder");
  return path;
}

}  // namespace

int TypeFlagOfOnnx(int64_t onnx_type) {
  constexpr std::pair<int, int> kHeld[] = {{1, kFloat32},     {2, kUint8},      {3, kInt8},
                                           {6, kInt32},       {7, kInt64},      {9, kBool},
                                           {10, kFloat16},    {11, kFloat64},   {16, kBfloat16},
                                           {17, kFloat8E4M3}, {19, kFloat8E5M2}};
  for (const auto& [number, flag] : kHeld) {
    if (number == onnx_type) return flag;
  }
  constexpr std::pair<int, const char*> kOthers[] = {
      {4, "uint16"},     {5, "int16"},       {8, "string"}, {12, "uint32"}, {13, "uint64"},
      {14, "complex64"}, {15, "complex128"}, {21, "uint4"}, {22, "int4"}};
  for (const auto& [number, name] : kOthers)
    Require(number != onnx_type, "the element type ", name, " is not supported");
  Fail("ONNX's element type ", onnx_type, " is not supported");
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
  std::map<std::string_view, std::string_view> external;
};

NDArray TensorReader::Read(std::string_view message, std::string* name) {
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
  return InContext(StrCat("tensor '", *name, "'"), [&] { return ArrayOf(fields); });
}

NDArray TensorReader::ArrayOf(const Fields& fields) {
  const int dtype = TypeFlagOfOnnx(fields.type);
  const TShape shape(fields.sizes.begin(), fields.sizes.end());
  if (fields.is_external != 0) return FromExternalFile(fields, shape, dtype);
  if (!fields.raw.empty()) {
    NDArray array = FromBytes(fields.raw, shape, dtype);
    if (!folder_.empty()) ReleaseFilePages(fields.raw.data(), fields.raw.size());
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
  total_bytes_ = graph::CheckedBytes({total_bytes_ + static_cast<int64_t>(bytes.size())}, kUint8,
                                     "all weights together");
  return ArrayFromBytes(bytes, Layout::Plain(shape), dtype);
}

NDArray TensorReader::FromExternalFile(const Fields& fields, const TShape& shape, int dtype) {
  const auto entry = [&](std::string_view key) {
    const auto found = fields.external.find(key);
    return found != fields.external.end() ? std::optional(found->second) : std::nullopt;
  };
  Require(!folder_.empty(), "it has external data, but the model was not read from a file");
  Require(entry("location").has_value(), "its external data has no location");
  const std::string location(*entry("location"));
  return InContext(StrCat("external data '", location, "'"), [&] {
    const std::filesystem::path path = PathWithin(folder_, location);
    const auto file =
        files_.count(path) > 0 ? files_[path] : std::make_shared<const MappedFile>(path);
    const size_t size = file->bytes().size();
    const size_t offset = ParseCount("offset", entry("offset").value_or("0"));
    const size_t length = entry("length") ? ParseCount("length", *entry("length"))
                                          : std::min(shape.Size(), size + 1) * TypeSize(dtype);
    Require(offset <= size && length <= size - offset, length, " bytes at offset ", offset,
            " are past the end of its ", size);
    const std::string_view bytes = file->bytes().substr(offset, length);
    const bool is_usable =
        dtype != kBool && offset % TypeSize(dtype) == 0 && length / TypeSize(dtype) == shape.Size();
    if (!is_usable || length < kLeastMappedBytes ||
        (files_.count(path) == 0 && files_.size() == kMostMappedFiles))
      return FromBytes(bytes, shape, dtype);
    files_[path] = file;
    NDArray array = NDArray::Wrap(const_cast<char*>(bytes.data()), shape, dtype,
                                  std::const_pointer_cast<MappedFile>(file));
    array.MarkConstant();
    detail::ArrayBridge::Find(array)->storage().MarkInFile();
    return array;
  });
}

}  // namespace dnnl_ops::io::onnx
