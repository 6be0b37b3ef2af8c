#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/descriptor.h"
#include "wire/pieces.h"

namespace gradwell {

// A stream of bytes in each direction, through memory that two processes share. It never waits, and
// knows nothing of the peer's life: the connection beside it wakes a sleeper and reports a death.
//
// Bytes count only once they are published, and are copied out before anyone looks at them. So a
// peer that dies at any point has merely cut its stream short, and one that scribbles can do no
// more than send nonsense.
class SharedRings {
 public:
  enum class Side { kServer, kClient };

  // Memory for a pair, whose size nobody can change. Nothing if the system refuses.
  static Descriptor NewMemory();
  // Null if it is not such memory, or cannot be mapped.
  static std::unique_ptr<SharedRings> Map(const Descriptor& memory, Side side);
  SharedRings(const SharedRings&) = delete;
  SharedRings& operator=(const SharedRings&) = delete;
  ~SharedRings();

  // Each moves one short stretch, so that the peer can start on it, and returns whether there was
  // any. Each throws wire::ProtocolError if the peer's count is impossible.
  bool Write(wire::Pieces& pieces);
  bool Read(wire::Pieces& pieces);

  // These take and give POLLIN and POLLOUT.
  short Ready(short events) const;
  // Asks to be woken for the events, besides any asked for before. Check Ready() afterwards.
  void Await(short events);
  void StopAwaiting(short events);
  // Whether the peer sleeps until this. It is then taken as woken.
  bool TakeSleeper(short event);

 private:
  struct Half;
  struct Layout;

  SharedRings(Layout* layout, Side side);

  Layout* layout_;
  Half* own_;
  Half* peer_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

}  // namespace gradwell
