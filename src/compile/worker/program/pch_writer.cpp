#include "compile/worker/program/pch_writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "util/file.hpp"

namespace preheat {

PchWriter::PchWriter(const std::string& path, std::uintptr_t heap_address, std::uint64_t heap_size)
    : fd_(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)),
      heap_address_(heap_address),
      heap_size_(heap_size),
      failed_(!fd_) {}

FILE* PchWriter::open() {
  FILE* stream = failed_ ? nullptr : ::fopencookie(this, "w", {nullptr, write, seek, nullptr});
  if (stream != nullptr) std::setvbuf(stream, nullptr, _IONBF, 0);  // `write` must get NVRTC's own pointers.
  return stream;
}

ssize_t PchWriter::write(void* cookie, const char* data, std::size_t size) {
  auto& self = *static_cast<PchWriter*>(cookie);
  // The head also holds a few strings that are written from the heap, so only large, aligned writes count as the image.
  constexpr std::size_t smallest_block = 4096;
  const std::uint64_t offset = reinterpret_cast<std::uintptr_t>(data) - self.heap_address_;
  if (offset < self.heap_size_ && size >= smallest_block && offset % smallest_block == 0) {
    if (!self.head_) self.head_ = self.position_ - offset;
    if (offset > self.position_ || self.head_ != self.position_ - offset) self.in_one_piece_ = false;
  }
  self.failed_ = self.failed_ || !write_all(self.fd_.get(), {data, size});
  self.position_ += size;
  return self.failed_ ? 0 : static_cast<ssize_t>(size);
}

int PchWriter::seek(void* cookie, off64_t* offset, int whence) {
  auto& self = *static_cast<PchWriter*>(cookie);
  *offset = ::lseek(self.fd_.get(), *offset, whence);
  self.position_ = static_cast<std::uint64_t>(*offset);
  return *offset < 0 ? -1 : 0;
}

}  // namespace preheat
