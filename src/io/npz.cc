// A zip archive ends with a record that points to its directory, whose entries point to the
// members. Zip64 adds wider fields for counts past 65,535 and for sizes and offsets past 4 GiB.
#include <algorithm>
#include <array>

#include "io/npy.h"

namespace dnnl_ops::io {
namespace {

constexpr const char* kDirectory = "the zip directory";
// In a size or an offset: zip64's field has the value.
constexpr uint32_t kInWideField = UINT32_MAX;

struct Directory {
  uint64_t count;
  uint64_t bytes;
  uint64_t offset;
};

struct Entry {
  std::string name;
  uint64_t size;
  uint64_t offset;
};

void ReadSignature(ByteReader& reader, std::string_view signature, const char* what) {
  Require(reader.ReadText(signature.size(), what) == signature, "it is damaged: ", what,
          " is not where it should be");
}

size_t FindEndRecord(Input& archive) {
  constexpr size_t kLongestRecord = 22 + UINT16_MAX;
  const size_t start = archive.size() - std::min(archive.size(), kLongestRecord);
  const size_t found = archive.Text(start, archive.size() - start).rfind("PK\5\6");
  Require(found != std::string::npos, "it is truncated: the zip directory is missing");
  return start + found;
}

Directory FindDirectory(Input& archive) {
  const size_t end_at = FindEndRecord(archive);
  ByteReader end(archive, end_at);
  end.Take(10, 1, kDirectory);
  const Directory narrow{end.Read<uint16_t>(kDirectory), end.Read<uint32_t>(kDirectory),
                         end.Read<uint32_t>(kDirectory)};
  end.Take(end.Read<uint16_t>(kDirectory), 1, "the archive's comment");
  Require(end.left() == 0, end.left(), " bytes follow the end of the archive");

  constexpr size_t kLocatorBytes = 20;
  ByteReader locator(archive, end_at - std::min(end_at, kLocatorBytes));
  if (!locator.StartsWith("PK\6\7")) return narrow;
  locator.Take(8, 1, kDirectory);
  ByteReader wide(archive, locator.Read<uint64_t>(kDirectory));
  ReadSignature(wide, "PK\6\6", "the zip64 directory");
  wide.Take(28, 1, kDirectory);
  return wide.Read<Directory>(kDirectory);
}

// Zip64's extra field has only those values that did not fit, in this order.
void ReadWideFields(ByteReader extras, const std::array<uint64_t*, 3>& values) {
  constexpr uint16_t kZip64Tag = 1;
  while (extras.left() >= 2 * sizeof(uint16_t)) {
    const auto [tag, bytes] = extras.Read<std::array<uint16_t, 2>>(kDirectory);
    ByteReader field = extras.Take(bytes, 1, kDirectory);
    if (tag != kZip64Tag) continue;
    for (uint64_t* value : values) {
      if (*value == kInWideField) *value = field.Read<uint64_t>(kDirectory);
    }
  }
}

Entry ReadEntry(ByteReader& reader) {
  ReadSignature(reader, "PK\1\2", kDirectory);
  reader.Take(6, 1, kDirectory);
  Require(reader.Read<uint16_t>(kDirectory) == 0, "compressed .npz archives are not supported");
  reader.Take(8, 1, kDirectory);
  uint64_t stored_size = reader.Read<uint32_t>(kDirectory);
  uint64_t size = reader.Read<uint32_t>(kDirectory);
  const auto [name_bytes, extra_bytes, comment_bytes] =
      reader.Read<std::array<uint16_t, 3>>(kDirectory);
  reader.Take(8, 1, kDirectory);
  uint64_t offset = reader.Read<uint32_t>(kDirectory);
  std::string name = reader.ReadText(name_bytes, kDirectory);
  ReadWideFields(reader.Take(extra_bytes, 1, kDirectory), {&size, &stored_size, &offset});
  reader.Take(comment_bytes, 1, kDirectory);
  if (name.size() >= 4 && name.substr(name.size() - 4) == ".npy") name.resize(name.size() - 4);
  return {name, stored_size, offset};
}

// The sizes in a member's own header may be left out, so those of the directory count.
ByteReader MemberOf(Input& archive, const Entry& entry) {
  ByteReader reader(archive, entry.offset);
  ReadSignature(reader, "PK\3\4", "a member");
  reader.Take(22, 1, "a member's header");
  const auto [name_bytes, extra_bytes] = reader.Read<std::array<uint16_t, 2>>("a member's header");
  reader.Take(name_bytes + extra_bytes, 1, "a member's name");
  return reader.Take(entry.size, 1, "a member");
}

}  // namespace

NamedArrays ReadNpz(Input& archive) {
  const Directory directory = FindDirectory(archive);
  Require(directory.count <= kMostArraysInAFile, "it claims ", directory.count,
          " arrays, and the limit is ", kMostArraysInAFile);
  ByteReader reader = ByteReader(archive, directory.offset).Take(directory.bytes, 1, kDirectory);
  std::vector<Entry> entries;
  while (entries.size() < directory.count) entries.push_back(ReadEntry(reader));
  Require(reader.left() == 0, "it is damaged: the zip directory lists more than the ",
          directory.count, " arrays that it claims");

  NamedArrays arrays;
  size_t unclaimed = archive.size();
  for (const Entry& entry : entries) {
    Require(entry.size <= unclaimed, "its members are larger than the archive");
    unclaimed -= entry.size;
    arrays.emplace_back(entry.name, InContext(StrCat("array '", entry.name, "'"),
                                              [&] { return ReadNpy(MemberOf(archive, entry)); }));
  }
  return arrays;
}

}  // namespace dnnl_ops::io
