#include "io/input.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <system_error>

namespace dnnl_ops::io {
namespace {

constexpr size_t kWindowBytes = 16384;
constexpr const char* kChanged = "it was changed while it was being read";

bool IsSameTime(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

}  // namespace

void RefuseLfsPointer(std::string_view bytes) {
  constexpr std::string_view kStart = "version https://git-lfs.github.com/spec/";
  Require(bytes.substr(0, kStart.size()) != kStart,
          "it is a Git LFS pointer, not the file that it stands for; `git lfs pull` fetches that");
}

Input::Input(std::string_view bytes) : size_(bytes.size()), window_(bytes) {}

// Once the other constructor has finished, an error here runs the destructor.
Input::Input(FileName name) : Input(std::string_view()) {
  Require(name.path.find('\0') == std::string::npos, "the path holds a null character");
  // Opening a pipe would otherwise wait for a writer.
  descriptor_ = open(name.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) Fail("cannot be opened: ", std::generic_category().message(errno));
  Require(fstat(descriptor_, &status_) == 0 && S_ISREG(status_.st_mode), "is not a regular file");
  size_ = static_cast<size_t>(status_.st_size);
  RefuseLfsPointer(Text(0, std::min<size_t>(size_, 64)));
}

Input::~Input() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Input::Read(size_t offset, size_t count, void* target) {
  if (count == 0) return;
  if (offset < window_offset_ || offset + count > window_offset_ + window_.size()) {
    if (count >= kWindowBytes) return ReadFromFile(offset, count, static_cast<char*>(target));
    window_ = {};
    window_bytes_.resize(std::min(kWindowBytes, size_ - offset));
    ReadFromFile(offset, window_bytes_.size(), window_bytes_.data());
    window_ = window_bytes_;
    window_offset_ = offset;
  }
  window_.copy(static_cast<char*>(target), count, offset - window_offset_);
}

std::string Input::Text(size_t offset, size_t count) {
  std::string text(count, '\0');
  Read(offset, count, text.data());
  return text;
}

Buffer Input::ReadAll() {
  Require(size_ <= INT32_MAX, "it has ", size_, " bytes, and a model's file has less than 2 GiB");
  Buffer contents = AllocateFor(
      size_, [&] { return Buffer(size_); }, "the file's contents");
  Read(0, size_, contents.data());
  return contents;
}

void Input::ReadFromFile(size_t offset, size_t count, char* target) const {
  for (size_t done = 0; done < count;) {
    const ssize_t more =
        pread(descriptor_, target + done, count - done, static_cast<off_t>(offset + done));
    if (more < 0 && errno == EINTR) continue;
    if (more < 0) Fail("cannot be read: ", std::generic_category().message(errno));
    Require(more > 0, kChanged);
    done += static_cast<size_t>(more);
  }
}

void Input::RequireUnchangedSince(const struct stat& earlier) const {
  struct stat now {};
  // On NFS, a file that another machine has removed has no status, and can no longer be written.
  if (fstat(descriptor_, &now) != 0) return;
  // `cp -p` can restore the time of modification, but not that of the status. That also moves when
  // the file loses its name to a new one, which leaves its contents alone.
  Require(now.st_dev == earlier.st_dev && now.st_ino == earlier.st_ino &&
              now.st_size == earlier.st_size && IsSameTime(now.st_mtim, earlier.st_mtim) &&
              (IsSameTime(now.st_ctim, earlier.st_ctim) || now.st_nlink != earlier.st_nlink),
          kChanged);
}

}  // namespace dnnl_ops::io
