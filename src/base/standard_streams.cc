#include "base/standard_streams.h"

#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "base/log_format.h"

namespace gradwell {
namespace {

// Never destroyed, since threads may log after main() has returned.
std::array<OutputQueue*, 2> stream_queues{};

OutputQueue* NewQueueTo(int fd) {
  return new OutputQueue(
      [fd] { return Descriptor(fd); },
      [](std::string_view notice) { return LogLine(LogLevel::kWarning, notice); });
}

bool AreOneFile(int first, int second) {
  struct stat a {};
  struct stat b {};
  return fstat(first, &a) == 0 && fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

}  // namespace

void QueueStandardStreams() {
  OutputQueue* output = NewQueueTo(STDOUT_FILENO);
  stream_queues = {output,
                   AreOneFile(STDOUT_FILENO, STDERR_FILENO) ? output : NewQueueTo(STDERR_FILENO)};
}

OutputQueue* QueueOf(StandardStream stream) {
  return stream_queues.at(static_cast<size_t>(stream));
}

void WriteTo(StandardStream stream, std::string_view text) {
  if (OutputQueue* queue = QueueOf(stream)) return queue->Write(text);
  std::FILE* file = stream == StandardStream::kOutput ? stdout : stderr;
  std::fwrite(text.data(), 1, text.size(), file);
  std::fflush(file);
}

}  // namespace gradwell
