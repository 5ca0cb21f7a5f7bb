// MXNet's `.params`: a list of array records, then their names.
#include <algorithm>

#include "base/element_type.h"
#include "graph/program/size_limit.h"
#include "io/npy.h"
#include "io/output.h"

namespace dnnl_ops {
namespace io {
namespace {

constexpr uint64_t kListMagic = 0x112;
// A record that starts with none of these is of version 0, and starts with its rank.
constexpr uint32_t kVersion1 = 0xF993FAC8;
constexpr uint32_t kVersion2 = 0xF993FAC9;
constexpr uint32_t kVersion3 = 0xF993FACA;
enum StorageType : int32_t { kDense, kRowSparse, kCompressedRows };

template <typename Size>
TShape ReadShape(ByteReader& reader, int64_t rank) {
  Require(rank >= -1 && rank <= TShape::kMaxRank, "its rank is ", rank, ", and the limit is ",
          TShape::kMaxRank);
  TShape shape(static_cast<int>(rank), 0);
  for (dim_t& size : shape) size = reader.Read<Size>("a shape");
  return shape;
}
TShape ReadShape(ByteReader& reader) {
  return ReadShape<int64_t>(reader, reader.Read<int32_t>("a rank"));
}

int ReadType(ByteReader& reader) {
  const int dtype = reader.Read<int32_t>("a type");
  Require((dtype >= 0 && dtype <= kBool) || dtype == kBfloat16, "MXNet's type flag ", dtype,
          " is not supported");
  return dtype;
}

// Spreads stored rows, or the stored elements of a matrix's rows, over zeros.
NDArray ReadSparse(ByteReader& reader, int32_t storage, const TShape& shape, int dtype) {
  std::vector<std::pair<int, TShape>> headers;
  for (int32_t i = 0; i < storage; ++i) {
    const int type = ReadType(reader);
    headers.emplace_back(type, ReadShape(reader));
  }
  const bool by_rows = storage == kRowSparse;
  // There is a row, or an element, for each of the last indices.
  TShape stored = by_rows ? shape : TShape{0};
  stored[0] = static_cast<dim_t>(headers.back().second.Size());
  const ReadAccess values = reader.ReadArray(Layout::Plain(stored), dtype, "the data").Read();
  std::vector<std::vector<int64_t>> indices;
  for (const auto& [type, sizes] : headers) {
    const NDArray array = reader.ReadArray(Layout::Plain(sizes), type, "the indices");
    array.AsType(kInt64).SyncCopyToCPU(indices.emplace_back(sizes.Size()).data(), sizes.Size());
  }

  // A small file could otherwise ask for any amount of memory.
  constexpr int64_t kMostDenseBytes = int64_t{1} << 32;
  Require(graph::CheckedBytes(shape, dtype, "its dense form") <= kMostDenseBytes,
          "the dense form of sparse ", shape, " would take more than 4 GiB");
  NDArray dense(shape, dtype);
  if (stored.Size() == 0) return dense;
  const std::vector<int64_t>& places = indices.back();
  const size_t run = TypeSize(dtype) * (by_rows ? shape.ProdShape(1, shape.ndim()) : 1);
  const std::vector<int64_t>& starts = indices[0];
  const auto count = static_cast<int64_t>(places.size());
  Require(by_rows || (shape.ndim() == 2 && static_cast<dim_t>(starts.size()) - 1 == shape[0] &&
                      starts[0] == 0 && starts.back() == count &&
                      std::is_sorted(starts.begin(), starts.end())),
          "its sparse indices do not suit its data");
  const WriteAccess access = dense.Write();
  for (int64_t i = 0, row = 0; i < count; ++i) {
    Require(places[i] >= 0 && places[i] < shape[by_rows ? 0 : 1], "the sparse index ", places[i],
            " is outside ", shape);
    while (!by_rows && starts[row + 1] <= i) ++row;
    std::copy_n(static_cast<const char*>(values.raw()) + i * run, run,
                static_cast<char*>(access.raw()) +
                    (by_rows ? places[i] : row * shape[1] + places[i]) * run);
  }
  return dense;
}

NDArray ReadRecord(ByteReader& reader) {
  const auto first = reader.Read<uint32_t>("an array");
  const int32_t storage =
      first == kVersion2 || first == kVersion3 ? reader.Read<int32_t>("a storage type") : kDense;
  Require(storage >= -1 && storage <= kCompressedRows, "its storage type ", storage, " is unknown");
  // MXNet writes the shape of the stored data before it waits for the array to be computed, so that
  // shape may be out of date. Its own reader goes by the indices too.
  if (storage > kDense) ReadShape(reader);
  const TShape shape = first >= kVersion1 && first <= kVersion3
                           ? ReadShape(reader)
                           : ReadShape<uint32_t>(reader, first);
  if (shape.ndim() < (first == kVersion3 ? 0 : 1) ||
      (first == kVersion3 && std::count(shape.begin(), shape.end(), -1) > 0))
    return {};
  reader.Take(2, sizeof(int32_t), "a device");
  const int dtype = ReadType(reader);
  if (storage > kDense) {
    Require(shape.ndim() > 0 && dtype != kBool,
            "a sparse array cannot be a scalar, or of type bool");
    return ReadSparse(reader, storage, shape, dtype);
  }
  return reader.ReadArray(Layout::Plain(shape), dtype, "the data");
}

NamedArrays ReadParams(Input& input) {
  ByteReader reader(input);
  // The last versions of MXNet write NumPy's formats under the same extension.
  if (reader.StartsWith(kZipMagic)) return ReadNpz(input);
  if (reader.StartsWith(kNpyMagic)) return {{"", ReadNpy(reader)}};
  Require(reader.Read<uint64_t>("the header") == kListMagic, "it is not a .params file");
  reader.Read<uint64_t>("the header");
  const auto count = reader.Read<uint64_t>("the header");
  Require(count <= kMostArraysInAFile, "it claims ", count, " arrays, and the limit is ",
          kMostArraysInAFile);
  NamedArrays arrays;
  while (arrays.size() < count) {
    arrays.emplace_back(
        "", InContext(StrCat("array ", arrays.size()), [&] { return ReadRecord(reader); }));
  }
  const auto names = reader.Read<uint64_t>("the number of names");
  Require(names == 0 || names == count, "it has ", names, " names for ", count, " arrays");
  for (uint64_t i = 0; i < names; ++i)
    arrays[i].first = reader.ReadText(reader.Read<uint64_t>("a name"), "a name");
  Require(reader.left() == 0, reader.left(), " bytes follow the names of its arrays");
  return arrays;
}

// Every MXNet since 0.12 reads version 2, but in it rank 0 means no array. MXNet reads version 3 in
// its NumPy mode and version 2 outside it, so a file must not have both.
uint32_t VersionFor(const NamedArrays& arrays) {
  const auto is_scalar = [](const auto& entry) {
    return !entry.second.is_none() && entry.second.shape().ndim() == 0;
  };
  return std::any_of(arrays.begin(), arrays.end(), is_scalar) ? kVersion3 : kVersion2;
}

void WriteRecord(const ByteWriter& file, const NDArray& array, uint32_t version) {
  file.WriteNumber(version);
  file.WriteNumber<int32_t>(kDense);
  if (array.is_none()) return file.WriteNumber<int32_t>(version == kVersion3 ? -1 : 0);
  const TShape& shape = array.shape();
  file.WriteNumber<int32_t>(shape.ndim());
  for (const dim_t size : shape) file.WriteNumber(size);
  Require(!IsFloat8(array.dtype()), ".params has no ", TypeName(array.dtype()),
          "; convert the array with AsType");
  constexpr int32_t kCpu = 1;
  for (const int32_t number : {kCpu, 0, array.dtype()}) file.WriteNumber(number);
  file.WriteElements(array);
}

}  // namespace
}  // namespace io

NamedArrays ParseParams(std::string_view bytes) {
  return io::InContext("the parameters", [&] {
    io::RefuseLfsPointer(bytes);
    io::Input input(bytes);
    return io::ReadParams(input);
  });
}

NamedArrays LoadParams(const std::string& path) { return io::ReadFile(path, io::ReadParams); }

void SaveParams(const std::string& path, const NamedArrays& arrays) {
  const bool named = std::any_of(arrays.begin(), arrays.end(),
                                 [](const auto& entry) { return !entry.first.empty(); });
  Require(arrays.size() <= io::kMostArraysInAFile, path, ": there are ", arrays.size(),
          " arrays, and the limit is ", io::kMostArraysInAFile);
  const uint32_t version = io::VersionFor(arrays);
  io::ReplaceFile(path, [&](const io::ByteWriter& file) {
    for (const uint64_t number : {io::kListMagic, uint64_t{0}, uint64_t{arrays.size()}})
      file.WriteNumber(number);
    for (const auto& entry : arrays) io::WriteRecord(file, entry.second, version);
    file.WriteNumber<uint64_t>(named ? arrays.size() : 0);
    for (size_t i = 0; named && i < arrays.size(); ++i) {
      file.WriteNumber<uint64_t>(arrays[i].first.size());
      file.Write(arrays[i].first);
    }
  });
}

}  // namespace dnnl_ops
