#include "io/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "dnnl_ops/io.h"
#include "io/errors.h"

namespace dnnl_ops {
namespace io {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

void RequireSuccess(bool succeeded) {
  if (!succeeded) Fail("cannot be written: ", std::generic_category().message(errno));
}

// Unlike fs::canonical, this also follows a link to a file that does not exist yet.
fs::path EndOfLinks(fs::path path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
  Fail("cannot be written: ", std::generic_category().message(ELOOP));
}

// A new file beside the target, which is removed unless it takes the target's place.
class Draft {
 public:
  explicit Draft(fs::path target) : target_(std::move(target)) {
    static std::atomic<int> drafts{0};
    // The name is not made from the target's, which may be as long as a name can be. A process in
    // another container, or one that was killed, may have had the same number.
    do {
      path_ = target_.parent_path() / StrCat("dnnl_ops-", getpid(), "-", ++drafts, ".part");
      file_.reset(std::fopen(path_.c_str(), "wbxe"));
    } while (file_ == nullptr && errno == EEXIST);
    RequireSuccess(file_ != nullptr);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!is_in_place_) unlink(path_.c_str());  // Unlike fs::remove, it needs no memory.
  }

  std::FILE* file() const { return file_.get(); }

  // As far as the user's rights and the file system allow.
  void CopyOwnerAndMode(const struct stat& status) const {
    const int descriptor = fileno(file());
    [[maybe_unused]] const bool has_group =
        fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
        fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
    fchmod(descriptor, status.st_mode & ACCESSPERMS);
  }

  void PutInPlace() {
    // Some file systems find that they are full only as the data goes to the disk.
    RequireSuccess(std::fflush(file()) == 0 && (fsync(fileno(file())) == 0 || errno == EINVAL));
    RequireSuccess(std::fclose(file_.release()) == 0);
    RequireSuccess(std::rename(path_.c_str(), target_.c_str()) == 0);
    is_in_place_ = true;
  }

 private:
  fs::path target_;
  fs::path path_;
  File file_{nullptr, std::fclose};
  bool is_in_place_ = false;
};

}  // namespace

void ByteWriter::Write(std::string_view bytes) const {
  RequireSuccess(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_) == 1);
}

void ByteWriter::WriteElements(const NDArray& array) const {
  const ReadAccess access = array.Reorder2Default().Read();
  Write({static_cast<const char*>(access.raw()), array.shape().Size() * TypeSize(array.dtype())});
}

void ReplaceFile(const std::string& path, const std::function<void(const ByteWriter&)>& write) {
  InContext(path, [&] {
    Require(path.find('\0') == std::string::npos, "the path holds a null character");
    struct stat status {};
    const bool exists = stat(path.c_str(), &status) == 0;
    // This also keeps EndOfLinks from a link that the system refuses to follow.
    RequireSuccess(exists || errno == ENOENT);
    // A pipe or a device is written to, not replaced.
    if (exists && !S_ISREG(status.st_mode)) {
      File file(std::fopen(path.c_str(), "wbe"), std::fclose);
      RequireSuccess(file != nullptr);
      write(ByteWriter(file.get()));
      return RequireSuccess(std::fclose(file.release()) == 0);
    }
    // Renaming asks only for the right to write the folder, and would replace a protected file.
    RequireSuccess(!exists || faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
    Draft draft(EndOfLinks(path));
    if (exists) draft.CopyOwnerAndMode(status);
    write(ByteWriter(draft.file()));
    draft.PutInPlace();
  });
}

}  // namespace io

void SaveBytes(const std::string& path, std::string_view bytes) {
  io::ReplaceFile(path, [&](const io::ByteWriter& file) { file.Write(bytes); });
}

}  // namespace dnnl_ops
