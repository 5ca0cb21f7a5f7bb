// MXNet's `.params`: a list of array records, then their names.
#include <algorithm>

#include "base/element_type.h"
#include "graph/size_limit.h"
#include "io/bytes.h"
#include "io/mapped_file.h"
#include "io/npy.h"
#include "runtime/memory.h"

namespace dnnl_ops {
namespace io {
namespace {

constexpr uint64_t kListMagic = 0x112;
// A record that starts with none of these is of version 0, and starts with its rank.
constexpr uint32_t kVersion1 = 0xF993FAC8;
constexpr uint32_t kVersion2 = 0xF993FAC9;
constexpr uint32_t kVersion3 = 0xF993FACA;
constexpr uint64_t kMostArrays = 1 << 20;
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
NDArray ReadSparse(ByteReader& reader, int32_t storage, const TShape& stored, const TShape& shape,
                   int dtype) {
  std::vector<std::pair<int, TShape>> headers;
  for (int32_t i = 0; i < storage; ++i) {
    const int type = ReadType(reader);
    headers.emplace_back(type, ReadShape(reader));
  }
  const std::string_view values = reader.Take(stored.Size(), TypeSize(dtype), "the data");
  std::vector<std::vector<int64_t>> indices;
  for (const auto& [type, sizes] : headers) {
    const NDArray array = ArrayFromBytes(reader.Take(sizes.Size(), TypeSize(type), "the indices"),
                                         Layout::Plain(sizes), type);
    array.AsType(kInt64).SyncCopyToCPU(indices.emplace_back(sizes.Size()).data(), sizes.Size());
  }

  // A small file could otherwise ask for any amount of memory.
  constexpr int64_t kMostDenseBytes = int64_t{1} << 32;
  Require(graph::CheckedBytes(shape, dtype, "its dense form") <= kMostDenseBytes,
          "the dense form of sparse ", shape, " would take more than 4 GiB");
  NDArray dense(shape, dtype);
  if (values.empty()) return dense;
  const std::vector<int64_t>& places = indices.back();
  const bool by_rows = storage == kRowSparse;
  const size_t run = TypeSize(dtype) * (by_rows ? shape.ProdShape(1, shape.ndim()) : 1);
  const std::vector<int64_t>& starts = indices[0];
  const auto count = static_cast<int64_t>(places.size());
  Require(run > 0 && values.size() / run == places.size() &&
              (by_rows || (shape.ndim() == 2 && static_cast<dim_t>(starts.size()) == shape[0] + 1 &&
                           starts[0] == 0 && starts.back() == count &&
                           std::is_sorted(starts.begin(), starts.end()))),
          "its sparse indices do not suit its data");
  const WriteAccess access = dense.Write();
  for (int64_t i = 0, row = 0; i < count; ++i) {
    Require(places[i] >= 0 && places[i] < shape[by_rows ? 0 : 1], "the sparse index ", places[i],
            " is outside ", shape);
    while (!by_rows && starts[row + 1] <= i) ++row;
    values.copy(
        static_cast<char*>(access.raw()) + (by_rows ? places[i] : row * shape[1] + places[i]) * run,
        run, i * run);
  }
  return dense;
}

NDArray ReadRecord(ByteReader& reader, bool is_mapped) {
  const auto first = reader.Read<uint32_t>("an array");
  const int32_t storage =
      first == kVersion2 || first == kVersion3 ? reader.Read<int32_t>("a storage type") : kDense;
  Require(storage >= -1 && storage <= kCompressedRows, "its storage type ", storage, " is unknown");
  const TShape stored = storage > kDense ? ReadShape(reader) : TShape();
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
    return ReadSparse(reader, storage, stored, shape, dtype);
  }
  const std::string_view data = reader.Take(shape.Size(), TypeSize(dtype), "the data");
  NDArray array = ArrayFromBytes(data, Layout::Plain(shape), dtype);
  if (is_mapped) ReleaseFilePages(data.data(), data.size());
  return array;
}

NamedArrays ReadParams(std::string_view bytes, bool is_mapped) {
  // The last versions of MXNet write NumPy's formats under the same extension.
  if (bytes.substr(0, kZipMagic.size()) == kZipMagic) return ReadNpz(bytes);
  if (bytes.substr(0, kNpyMagic.size()) == kNpyMagic) return {{"", ReadNpy(bytes)}};
  ByteReader reader(bytes);
  Require(reader.Read<uint64_t>("the header") == kListMagic, "it is not a .params file");
  reader.Read<uint64_t>("the header");
  const auto count = reader.Read<uint64_t>("the header");
  Require(count <= kMostArrays, "it claims ", count, " arrays, and the limit is ", kMostArrays);
  NamedArrays arrays;
  while (arrays.size() < count) {
    arrays.emplace_back("", InContext(StrCat("array ", arrays.size()),
                                      [&] { return ReadRecord(reader, is_mapped); }));
  }
  const auto names = reader.Read<uint64_t>("the number of names");
  Require(names == 0 || names == count, "it has ", names, " names for ", count, " arrays");
  for (uint64_t i = 0; i < names; ++i)
    arrays[i].first = reader.Take(reader.Read<uint64_t>("a name"), 1, "a name");
  return arrays;
}

// Version 2 is what every MXNet since 0.12 reads, but in it rank 0 means no array.
void WriteRecord(const ByteWriter& file, const NDArray& array) {
  const TShape shape = array.is_none() ? TShape() : array.shape();
  file.WriteNumber(!array.is_none() && shape.ndim() == 0 ? kVersion3 : kVersion2);
  file.WriteNumber<int32_t>(kDense);
  file.WriteNumber<int32_t>(shape.ndim());
  for (const dim_t size : shape) file.WriteNumber(size);
  if (array.is_none()) return;
  Require(!IsFloat8(array.dtype()), ".params has no ", TypeName(array.dtype()),
          "; convert the array with AsType");
  constexpr int32_t kCpu = 1;
  for (const int32_t number : {kCpu, 0, array.dtype()}) file.WriteNumber(number);
  file.WriteElements(array);
}

}  // namespace
}  // namespace io

NamedArrays ParseParams(std::string_view bytes) {
  return io::InContext("the parameters", [&] { return io::ReadParams(bytes, false); });
}

NamedArrays LoadParams(const std::string& path) {
  return io::InContext(path, [&] { return io::ReadParams(io::MappedFile(path).bytes(), true); });
}

void SaveParams(const std::string& path, const NamedArrays& arrays) {
  const bool named = std::any_of(arrays.begin(), arrays.end(),
                                 [](const auto& entry) { return !entry.first.empty(); });
  io::ReplaceFile(path, [&](const io::ByteWriter& file) {
    for (const uint64_t number : {io::kListMagic, uint64_t{0}, uint64_t{arrays.size()}})
      file.WriteNumber(number);
    for (const auto& entry : arrays) io::WriteRecord(file, entry.second);
    file.WriteNumber<uint64_t>(named ? arrays.size() : 0);
    for (size_t i = 0; named && i < arrays.size(); ++i) {
      file.WriteNumber<uint64_t>(arrays[i].first.size());
      file.Write(arrays[i].first);
    }
  });
}

}  // namespace dnnl_ops
