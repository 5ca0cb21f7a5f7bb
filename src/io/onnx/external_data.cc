#include "io/onnx/external_data.h"

#include <algorithm>

#include "base/text.h"
#include "io/bytes.h"

namespace dnnl_ops::io::onnx {
namespace {

namespace fs = std::filesystem;

size_t CountOf(const ExternalData::Entries& entries, std::string_view key, size_t if_absent) {
  const auto found = entries.find(key);
  if (found == entries.end()) return if_absent;
  size_t count = 0;
  Require(ParseWhole(found->second, count), "its external ", key, " '", found->second,
          "' is not a count of bytes");
  return count;
}

// The real folder that a link points into, whatever it finds there. Empty if it is no link.
fs::path FolderLinkedTo(const fs::path& link) {
  std::error_code error;
  const fs::path target = fs::read_symlink(link, error);
  return error ? fs::path() : fs::canonical((link.parent_path() / target).parent_path(), error);
}

// In Hugging Face's cache, every file of a snapshot is a link into CACHE/REPOSITORY/blobs. What it
// finds there is the file, or a link to CACHE/blobs/XX/HASH, which repositories share.
bool AreOfOneSnapshot(const fs::path& model, const fs::path& data, const fs::path& real_data) {
  const fs::path blobs = FolderLinkedTo(model);
  const fs::path real_folder = real_data.parent_path();
  return blobs.filename() == "blobs" && FolderLinkedTo(data) == blobs &&
         (real_folder == blobs ||
          real_folder.parent_path() == blobs.parent_path().parent_path() / "blobs");
}

}  // namespace

ExternalData::ExternalData(const std::string& model_path) : model_path_(fs::absolute(model_path)) {}

// Links are followed, since one could lead anywhere too.
fs::path ExternalData::Find(const std::string& location) const {
  const fs::path relative = fs::path(location).lexically_normal();
  Require(!relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
              location.find('\0') == std::string::npos,
          "the path leaves the model's folder");
  std::error_code error;
  const fs::path root = fs::canonical(model_path_.parent_path(), error);
  fs::path path = error ? root : fs::canonical(root / relative, error);
  Require(!error, "cannot be opened: ", error.message());
  Require(std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first == root.end() ||
              AreOfOneSnapshot(model_path_, root / relative, path),
          "the path is a link that leaves the model's folder");
  return path;
}

NDArray ExternalData::Read(const Entries& entries, const TShape& shape, int dtype) {
  Require(entries.count("location") > 0, "its external data has no location");
  const std::string location(entries.at("location"));
  return InContext(StrCat("external data '", location, "'"), [&] {
    Input file(Input::FileName{Find(location).native()});
    const struct stat& first_status =
        first_statuses_.try_emplace(location, file.status_at_opening()).first->second;
    file.RequireUnchangedSince(first_status);
    const size_t bytes = shape.Size() * TypeSize(dtype);
    const size_t offset = CountOf(entries, "offset", 0);
    const size_t length = CountOf(entries, "length", bytes);
    Require(offset <= file.size() && length <= file.size() - offset, length, " bytes at offset ",
            offset, " are past the end of its ", file.size());
    Require(length == bytes, "it has ", length, " bytes of data, which is not what ",
            TypeName(dtype), " ", shape, " takes");
    NDArray array = ByteReader(file, offset).ReadArray(Layout::Plain(shape), dtype, "the data");
    file.RequireUnchangedSince(first_status);
    return array;
  });
}

}  // namespace dnnl_ops::io::onnx
