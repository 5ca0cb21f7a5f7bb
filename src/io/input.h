// The bytes of a file, or of its contents in memory.
//
// Files are read and never mapped. Another program can change a mapped file under its reader, and
// ends the reader with SIGBUS by shortening it.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "io/errors.h"
#include "runtime/memory.h"

namespace dnnl_ops::io {

// Throws if the bytes are what Git leaves in place of a large file that it has not fetched.
void RefuseLfsPointer(std::string_view bytes);

class Input {
 public:
  struct FileName {
    const std::string& path;
  };

  // The bytes must outlive it.
  explicit Input(std::string_view bytes);
  // The file must be a regular one, and no Git LFS pointer.
  explicit Input(FileName name);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  size_t size() const { return size_; }
  // The range must lie within size().
  void Read(size_t offset, size_t count, void* target);
  std::string Text(size_t offset, size_t count);
  // For formats that are parsed in memory, none of which reaches 2 GiB.
  Buffer ReadAll();

  // These two are for files alone.
  const struct stat& status_at_opening() const { return status_; }
  // Throws unless this is the file that had the `earlier` status, and nothing has written to it.
  void RequireUnchangedSince(const struct stat& earlier) const;

 private:
  void ReadFromFile(size_t offset, size_t count, char* target) const;

  int descriptor_ = -1;
  struct stat status_ {};
  size_t size_ = 0;
  // Small reads come from this part, which starts at `window_offset_`. For memory it is the whole.
  std::string_view window_;
  size_t window_offset_ = 0;
  std::string window_bytes_;
};

// Returns read(input). Errors name the file, and so does one for a file that changes meanwhile,
// whose old and new contents would otherwise mix.
template <typename Read>
auto ReadFile(const std::string& path, const Read& read) {
  return InContext(path, [&] {
    Input input(Input::FileName{path});
    auto result = [&] {
      try {
        return read(input);
      } catch (const std::runtime_error&) {
        input.RequireUnchangedSince(input.status_at_opening());  // That would be the true cause.
        throw;
      }
    }();
    input.RequireUnchangedSince(input.status_at_opening());
    return result;
  });
}

inline std::string_view BytesOf(const Buffer& buffer) {
  return {static_cast<const char*>(buffer.data()), buffer.bytes()};
}

}  // namespace dnnl_ops::io
