#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <vector>

#include "base/bytes.h"

namespace gradwell::wire {

// A queue of borrowed memory ranges that one vectored call sends or fills, so that arrays go
// between the socket and where they live with no copy in between.
class Pieces {
 public:
  void Clear();

  // To be sent, as it is.
  void Add(Bytes bytes);
  // To be sent, followed by padding.
  void AddSource(Bytes array) { AddSource(std::span<const Bytes>(&array, 1)); }
  void AddSource(std::span<const Bytes> slices);
  // To be filled; the padding that follows it in the stream is thrown away.
  void AddDestination(MutableBytes array) {
    const Bytes slice = array;
    AddDestination(std::span<const Bytes>(&slice, 1));
  }
  void AddDestination(std::span<const Bytes> slices);
  void Add(const Pieces& other);

  // The bytes that are left, padding included.
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::span<const iovec> remaining() const { return std::span(pieces_).subspan(first_); }

  void Consume(size_t size);
  // These consume what they copy. The first two stop when either side ends.
  size_t CopyFrom(Bytes from);
  void CopyTo(MutableBytes to);
  void CopyAllTo(std::byte* to);

 private:
  void AddPadded(std::span<const Bytes> slices, Bytes padding);

  std::vector<iovec> pieces_;
  size_t first_ = 0;
  size_t size_ = 0;
};

}  // namespace gradwell::wire
