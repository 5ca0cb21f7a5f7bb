#include "io/bytes.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "io/errors.h"
#include "ndarray/array.h"

namespace dnnl_ops::io {
namespace {

void RequireSuccess(bool succeeded) {
  if (!succeeded) Fail("cannot be written: ", std::generic_category().message(errno));
}

void WriteFile(const std::string& path, const char* mode,
               const std::function<void(const ByteWriter&)>& write) {
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), mode), std::fclose);
  RequireSuccess(file != nullptr);
  write(ByteWriter(file.get()));
  RequireSuccess(std::fclose(file.release()) == 0);
}

}  // namespace

std::string_view ByteReader::Take(uint64_t count, size_t element_bytes, const char* what) {
  Require(count <= rest_.size() / element_bytes, "it is truncated: ", what, " would take ", count,
          " x ", element_bytes, " bytes, and ", rest_.size(), " are left");
  const std::string_view part = rest_.substr(0, count * element_bytes);
  rest_.remove_prefix(part.size());
  return part;
}

NDArray ArrayFromBytes(std::string_view bytes, const Layout& layout, int dtype) {
  Require(bytes.size() % TypeSize(dtype) == 0 && bytes.size() / TypeSize(dtype) == layout.Size(),
          "it has ", bytes.size(), " bytes of data, which is not what ", TypeName(dtype), " ",
          layout.shape(), " takes");
  NDArray array = detail::ArrayBridge::Uninitialized(layout, dtype);
  char* data = detail::ArrayBridge::Find(array)->data();
  std::copy(bytes.begin(), bytes.end(), data);
  if (dtype == kBool)
    std::replace_if(
        data, data + bytes.size(), [](char byte) { return byte != 0; }, 1);
  return array;
}

void ByteWriter::Write(std::string_view bytes) const {
  RequireSuccess(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_) == 1);
}

void ByteWriter::WriteElements(const NDArray& array) const {
  const ReadAccess access = array.Reorder2Default().Read();
  Write({static_cast<const char*>(access.raw()), array.shape().Size() * TypeSize(array.dtype())});
}

void ReplaceFile(const std::string& path, const std::function<void(const ByteWriter&)>& write) {
  namespace fs = std::filesystem;
  InContext(path, [&] {
    Require(path.find('\0') == std::string::npos, "the path holds a null character");
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    // A pipe or a device is written to, not replaced.
    if (fs::exists(status) && !fs::is_regular_file(status)) return WriteFile(path, "wbe", write);
    static std::atomic<int> drafts{0};
    const std::string target = fs::exists(status) ? fs::canonical(path).string() : path;
    const std::string draft = StrCat(target, ".", getpid(), "-", ++drafts, ".part");
    try {
      WriteFile(draft, "wbxe", write);
      if (fs::exists(status)) fs::permissions(draft, status.permissions(), error);
      RequireSuccess(std::rename(draft.c_str(), target.c_str()) == 0);
    } catch (...) {
      unlink(draft.c_str());  // Unlike fs::remove, it needs no memory.
      throw;
    }
  });
}

}  // namespace dnnl_ops::io
