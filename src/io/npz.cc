#include <algorithm>
#include <array>

#include "io/bytes.h"
#include "io/errors.h"
#include "io/npy.h"

namespace dnnl_ops::io {
namespace {

ByteReader ReaderAt(std::string_view archive, size_t offset, uint32_t signature, const char* what) {
  ByteReader reader(archive.substr(std::min(offset, archive.size())));
  Require(reader.Read<uint32_t>(what) == signature, "it is damaged, or a zip64 archive: ", what,
          " is not where it should be");
  return reader;
}

// The sizes in a member's own header may be left out, so those of the directory count.
std::string_view MemberAt(std::string_view archive, size_t offset, size_t size) {
  ByteReader reader = ReaderAt(archive, offset, 0x04034b50, "a member");
  reader.Take(22, 1, "a member's header");
  const size_t name = reader.Read<uint16_t>("a member's header");
  reader.Take(name + reader.Read<uint16_t>("a member's header"), 1, "a member's name");
  return reader.Take(size, 1, "a member");
}

}  // namespace

NamedArrays ReadNpz(std::string_view bytes) {
  constexpr const char* kDirectory = "the zip directory";
  const size_t end_at = bytes.rfind("PK\5\6");
  Require(end_at != std::string_view::npos, "it is truncated: the zip directory is missing");
  ByteReader end(bytes.substr(end_at));
  end.Take(10, 1, kDirectory);
  const size_t count = end.Read<uint16_t>(kDirectory);
  end.Take(4, 1, kDirectory);
  size_t entry_at = end.Read<uint32_t>(kDirectory);
  NamedArrays arrays;
  size_t total = 0;
  while (arrays.size() < count) {
    ByteReader entry = ReaderAt(bytes, entry_at, 0x02014b50, kDirectory);
    entry.Take(6, 1, kDirectory);
    Require(entry.Read<uint16_t>(kDirectory) == 0, "compressed .npz archives are not supported");
    entry.Take(8, 1, kDirectory);
    const size_t size = entry.Read<uint32_t>(kDirectory);
    entry.Take(4, 1, kDirectory);
    const auto [name_bytes, extra_bytes, comment_bytes] =
        entry.Read<std::array<uint16_t, 3>>(kDirectory);
    entry.Take(8, 1, kDirectory);
    const size_t offset = entry.Read<uint32_t>(kDirectory);
    std::string_view name = entry.Take(name_bytes, 1, kDirectory);
    entry_at = bytes.size() - entry.left() + extra_bytes + comment_bytes;
    total += size;
    Require(total <= bytes.size(), "its members are larger than the archive");
    if (name.size() >= 4 && name.substr(name.size() - 4) == ".npy") name.remove_suffix(4);
    arrays.emplace_back(name, InContext(StrCat("array '", name, "'"),
                                        [&] { return ReadNpy(MemberAt(bytes, offset, size)); }));
  }
  return arrays;
}

}  // namespace dnnl_ops::io
