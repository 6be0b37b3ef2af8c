// This process's standard output and standard error, for any thread.
#pragma once

#include <string_view>

#include "base/output_queue.h"

namespace gradwell {

enum class StandardStream { kOutput, kError };

// From now on, no write to either waits for its reader. For a command that supervises or serves,
// before it has started a thread. A library leaves the streams as they are, since its host may
// fork.
void QueueStandardStreams();

// Null unless the streams are queued. They share a queue if they lead to one place.
OutputQueue* QueueOf(StandardStream stream);

// A failure loses the text.
void WriteTo(StandardStream stream, std::string_view text);

}  // namespace gradwell
