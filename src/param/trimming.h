// Keeps a server that spills within its memory limit.
#pragma once

#include <span>

#include "param/row_store.h"

namespace gradwell {

// Moves rows of the stores out of memory while the pool is past its target, in bounded time and
// without waiting for the disk. No record that was located before is valid after it.
//
// With a fetcher, the stores are those of one of `threads` server threads, and keep that thread's
// share of the memory. Without, they are being filled, and give way to all others.
void Trim(std::span<RowStore* const> stores, MemoryPool& pool, Fetcher* fetcher = nullptr,
          uint32_t threads = 1);

// For stores that are being filled by a thread that may wait. Throws as CheckDiskHasRoom() does.
void TrimAndWait(std::span<RowStore* const> stores, MemoryPool& pool);

// Whether the pool holds so much that new work should wait for the disk.
bool IsOverdrawn(const MemoryPool& pool);
// Throws ResourceExhausted if rows that are written now would have nowhere to go.
void CheckDiskHasRoom(MemoryPool& pool);

}  // namespace gradwell
