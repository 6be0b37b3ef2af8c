// A source of messages for a stream, such as a Kafka topic or a table with a rising key.
//
//   gradwell::Dataset data = client.OpenDataset("clicks", std::make_shared<MyLog>());
//
// A log has partitions, and each message has an offset in one. Offsets rise, and may have gaps.
// Gradwell keeps track of which are trained, so a log only has to say what it holds.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace gradwell {

// Its methods run inside the calls of the Dataset, on their thread. One that throws Timeout is
// tried again for as long as it takes. Any other exception ends that call, and loses nothing.
class MessageLog {
 public:
  // From `first` up to but not including `end`.
  struct Offsets {
    int32_t partition = 0;
    uint64_t first = 0;
    uint64_t end = 0;
  };
  struct Message {
    int32_t partition = 0;
    uint64_t offset = 0;
    std::string value;
    double time = 0;    // In seconds since 1970, if it is known. Only the lag depends on it.
    std::string fault;  // If it has one, the message is set aside with these words.
  };
  // An offset for each partition.
  using Position = std::map<int32_t, uint64_t>;

  virtual ~MessageLog() = default;

  // Tells this log from others. It is stored and shown, so it must hold no secret.
  virtual std::string Name() = 0;
  // What each partition holds now. No message may later appear before an `end`.
  virtual std::vector<Offsets> Held() = 0;
  // Every message that it still has in those ranges, which are of different partitions.
  virtual std::vector<Message> Read(std::span<const Offsets> ranges) = 0;

  // Where a new stream starts. A partition that is left out starts at its first message.
  virtual Position Start() { return {}; }
  // Whether a partition that is added later starts at offset 0, so that its expiry can be noticed.
  virtual bool CountsFromZero() { return false; }
  // Whether offsets that expired before they were trained are set aside, in place of a DataLoss.
  virtual bool SkipsExpired() { return false; }
  // For monitors. Everything before it is trained, though a rewind may have it read again.
  virtual void NoteTrained(const Position& /*position*/) {}
};

}  // namespace gradwell
