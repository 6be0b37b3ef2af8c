#include "wire/pieces.h"

#include <algorithm>
#include <array>

#include "wire/frame.h"

namespace gradwell::wire {

void Pieces::Clear() {
  pieces_.clear();
  first_ = 0;
  size_ = 0;
}

void Pieces::Add(Bytes bytes) {
  if (bytes.empty()) return;
  auto* data = const_cast<std::byte*>(bytes.data());  // iovec has no const form.
  if (!empty() &&
      static_cast<std::byte*>(pieces_.back().iov_base) + pieces_.back().iov_len == data) {
    pieces_.back().iov_len += bytes.size();
  } else {
    pieces_.push_back({data, bytes.size()});
  }
  size_ += bytes.size();
}

void Pieces::AddPadded(std::span<const Bytes> slices, Bytes padding) {
  const size_t before = size_;
  for (const Bytes slice : slices) Add(slice);
  Add(padding.first(Padded(size_ - before) - (size_ - before)));
}

void Pieces::AddSource(std::span<const Bytes> slices) {
  static constexpr std::array<std::byte, kAlignment> kZeros{};
  AddPadded(slices, kZeros);
}

void Pieces::AddDestination(std::span<const Bytes> slices) {
  thread_local std::array<std::byte, kAlignment> discarded;
  AddPadded(slices, discarded);
}

void Pieces::Add(const Pieces& other) {
  pieces_.insert(pieces_.end(), other.remaining().begin(), other.remaining().end());
  size_ += other.size_;
}

void Pieces::Consume(size_t size) {
  size_ -= size;
  while (size > 0) {
    iovec& piece = pieces_[first_];
    const size_t taken = std::min(size, piece.iov_len);
    piece = {static_cast<std::byte*>(piece.iov_base) + taken, piece.iov_len - taken};
    size -= taken;
    if (piece.iov_len == 0) ++first_;
  }
}

size_t Pieces::CopyFrom(Bytes from) {
  size_t copied = 0;
  while (!empty() && copied < from.size()) {
    const iovec& piece = pieces_[first_];
    const size_t size = std::min(piece.iov_len, from.size() - copied);
    std::memcpy(piece.iov_base, &from[copied], size);
    copied += size;
    Consume(size);
  }
  return copied;
}

void Pieces::CopyTo(MutableBytes to) {
  while (!empty() && !to.empty()) {
    const iovec& piece = pieces_[first_];
    const size_t size = std::min(piece.iov_len, to.size());
    std::memcpy(to.data(), piece.iov_base, size);
    to = to.subspan(size);
    Consume(size);
  }
}

void Pieces::CopyAllTo(std::byte* to) {
  for (const iovec& piece : remaining()) {
    std::memcpy(to, piece.iov_base, piece.iov_len);
    to += piece.iov_len;
  }
  Clear();
}

}  // namespace gradwell::wire
