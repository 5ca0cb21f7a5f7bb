#include "io/npy.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/text.h"
#include "io/output.h"

namespace dnnl_ops {
namespace io {
namespace {

struct NumpyType {
  int dtype;
  // The one that NumPy writes, after the byte order.
  std::string_view code;
  // Others that it reads, which other writers use.
  std::string_view other_names;
};
constexpr NumpyType kTypes[] = {{kFloat16, "f2", "e float16"}, {kFloat32, "f4", "f float32"},
                                {kFloat64, "f8", "d float64"}, {kInt8, "i1", "b int8"},
                                {kUint8, "u1", "B uint8"},     {kInt32, "i4", "i int32"},
                                {kInt64, "i8", "q int64"},     {kBool, "b1", "? bool"}};
constexpr size_t kLongestHeader = 10000;

// The header is a Python dictionary. This gives it, without spaces, from a key's value on.
std::string_view ValueOf(std::string_view header, const char* key) {
  const std::string label = StrCat("'", key, "':");
  const size_t at = header.find(label);
  Require(at != std::string_view::npos, "its header has no '", key, "'");
  return header.substr(at + label.size());
}

int TypeOf(std::string_view descr) {
  const std::string_view name = descr.substr(1, descr.find('\'', 1) - 1);
  const std::string_view bare = name.substr(name.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const NumpyType& type : kTypes) {
    const std::vector<std::string_view> others = Split(type.other_names, ' ');
    if (bare == type.code || std::count(others.begin(), others.end(), bare) > 0) return type.dtype;
  }
  Fail("its type ", descr[0] == '\'' ? StrCat("'", name, "'") : "with fields",
       " is none of float16, float32, float64, int8, uint8, int32, int64 and bool");
}

TShape ShapeOf(std::string_view text) {
  const std::string_view tuple = text.substr(0, text.find(')') + 1);
  Require(!tuple.empty() && tuple[0] == '(', "its shape is not a tuple");
  TShape shape;
  for (const char* at = tuple.data() + 1; *at != ')';) {
    dim_t size = 0;
    const auto [end, error] = std::from_chars(at, tuple.data() + tuple.size(), size);
    // Python 2 marked long integers.
    at = end + (error == std::errc() && *end == 'L' ? 1 : 0);
    Require(error == std::errc() && (*at == ',' || *at == ')'), "its shape ", tuple,
            " is not one of integers");
    if (*at == ',') ++at;
    shape.push_back(size);
  }
  return shape;
}

}  // namespace

NDArray ReadNpy(ByteReader reader) {
  Require(reader.StartsWith(kNpyMagic), "it is not a .npy file");
  reader.Take(kNpyMagic.size(), 1, "the header");
  const int version = reader.Read<uint16_t>("the version") & 0xff;
  Require(version >= 1 && version <= 3, "it has version ", version,
          " of the .npy format, which is not 1, 2 or 3");
  const size_t length = version == 1 ? reader.Read<uint16_t>("the header's length")
                                     : reader.Read<uint32_t>("the header's length");
  Require(length <= kLongestHeader, "its header has ", length, " bytes, and the limit is ",
          kLongestHeader);
  std::string header = reader.ReadText(length, "the header");
  const auto is_space = [](char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
  };
  header.erase(std::remove_if(header.begin(), header.end(), is_space), header.end());
  std::replace(header.begin(), header.end(), '"', '\'');
  header += '\n';

  const std::string_view descr = ValueOf(header, "descr");
  const int dtype = TypeOf(descr);
  const TShape shape = ShapeOf(ValueOf(header, "shape"));
  const std::string_view fortran = ValueOf(header, "fortran_order");
  Require(fortran.substr(0, 4) == "True" || fortran.substr(0, 5) == "False",
          "its fortran_order is neither True nor False");
  TShape order(shape.ndim(), 0);
  std::iota(order.begin(), order.end(), 0);
  if (fortran[0] == 'T') std::reverse(order.begin(), order.end());

  const size_t size = TypeSize(dtype);
  ByteReader elements = reader.Take(shape.Size(), size, "the data");
  Require(reader.left() == 0, reader.left(), " bytes follow the data of ", TypeName(dtype), " ",
          shape);
  const NDArray array = elements.ReadArray(Layout::Permuted(shape, order), dtype, "the data");
  if (descr[1] == '>') {
    const WriteAccess access = array.Write();
    char* data = static_cast<char*>(access.raw());
    const size_t bytes = shape.Size() * size;
    for (size_t at = 0; at < bytes; at += size) std::reverse(data + at, data + at + size);
  }
  return array.Reorder2Default();
}

}  // namespace io

NDArray ParseNpy(std::string_view bytes) {
  return io::InContext("the array", [&] {
    io::RefuseLfsPointer(bytes);
    io::Input input(bytes);
    return io::ReadNpy(io::ByteReader(input));
  });
}

NDArray LoadNpy(const std::string& path) {
  return io::ReadFile(path, [](io::Input& file) { return io::ReadNpy(io::ByteReader(file)); });
}

void SaveNpy(const std::string& path, const NDArray& array) {
  const int dtype = array.dtype();
  const auto* type = std::find_if(std::begin(io::kTypes), std::end(io::kTypes),
                                  [&](const auto& entry) { return entry.dtype == dtype; });
  Require(type != std::end(io::kTypes), path, ": .npy has no ", TypeName(dtype),
          "; convert the array with AsType");
  std::string header = StrCat("{'descr': '", TypeSize(dtype) == 1 ? '|' : '<', type->code,
                              "', 'fortran_order': False, 'shape': (");
  for (const dim_t size : array.shape()) header += std::to_string(size) + ", ";
  header += "), }";
  // The data starts at a multiple of 64, after the magic, the version and the length.
  header.append(63 - (io::kNpyMagic.size() + 4 + header.size()) % 64, ' ') += '\n';
  io::ReplaceFile(path, [&](const io::ByteWriter& file) {
    file.Write(io::kNpyMagic);
    file.WriteNumber<uint16_t>(1);
    file.WriteNumber(static_cast<uint16_t>(header.size()));
    file.Write(header);
    file.WriteElements(array);
  });
}

}  // namespace dnnl_ops
