#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "datasets/sigterm_notice.h"
#include "membership/membership.h"
#include "net/frame_stream.h"
#include "wire/tasks.pb.h"

namespace gradwell {

// Connects, and sends the hello with all that says who is calling whom. Throws Disconnected.
FrameStream GreetMaster(const Membership& membership, const Member& master,
                        wire::TrainerHello hello, Waiter& waiter, const Waiter::Subject& subject);

// A trainer's connection to whichever master is active, for one dataset. After a change of master
// it says again what it holds and what it has finished.
//
// Only Ask() waits or fails. The rest is news that the master can do without: at worst it grants a
// task again.
class MasterLink {
 public:
  MasterLink(const Membership& membership, const std::string& dataset, const DatasetRecord& record,
             RunId run = {}, uint32_t revivals = 0);

  // Waits for a grant or the end, unless the ask cannot wait. Each answer renews the deadline. For
  // a stream it returns every answer, so that its caller can attend to other things while idle.
  wire::TaskAnswer Ask(const wire::TaskAsk& ask, Waiter& waiter);
  // Of the last answer. When it changes, all tasks that were held are forgotten.
  Generation generation() const { return generation_; }
  bool has_answered() const { return has_answered_; }
  // Of that generation.
  const wire::Horizon& horizon() const { return horizon_; }
  bool is_stopped() const { return is_stopped_; }
  // Until the generation changes, every note asks for the dataset to end.
  void Stop();
  void NoteClosed();
  // The highest of that generation, by the master's word or the shards'. Every note repeats it.
  uint64_t floor() const { return floor_; }
  void LearnFloor(uint64_t floor) { floor_ = std::max(floor_, floor); }

  // For a batch of a round, whose start is no news to the master that granted it.
  void Hold(uint64_t ordinal);
  void Start(uint64_t ordinal, uint64_t batches, const std::string& description);
  // The first advance is sent at once, so that a death after it is known to have got further. The
  // others go with StillWorking().
  void Advance(uint64_t ordinal, uint64_t batches);
  // Reports on all tasks that are held, a few times a second at most.
  void StillWorking();
  void Done(uint64_t ordinal);
  void Release(uint64_t ordinal, const std::string& failure, bool is_unreadable = false);
  // For a task that was released with no failure, when it had that many batches applied.
  void Blame(uint64_t ordinal, uint64_t batches, const std::string& failure);
  // Until the next ask, the master is to count on nothing from this trainer.
  void Leave();
  // Any other news.
  void Tell(const wire::TrainerNote& note);

 private:
  struct Connection {
    Connection(FrameStream greeted, Revision master)
        : stream(std::move(greeted)), farewell(stream.socket().fd()), tenure(master) {}

    FrameStream stream;
    SigtermNotice farewell;
    Revision tenure;
  };
  struct Held {
    wire::TaskProgress progress;
    bool advanced = false;
  };

  bool IsCurrent() const;
  void Connect(Waiter& waiter, const Waiter::Subject& subject);
  wire::TrainerNote Stamped(wire::TrainerNote note) const;
  // Returns false if no answer has come yet.
  bool Receive(wire::TaskAnswer& answer);

  const Membership* membership_;
  wire::TrainerHello hello_;
  const RunId run_;
  const uint32_t revivals_;
  const bool is_stream_;
  std::optional<Connection> connection_;
  Seat master_;  // Its holder is kept while the store, and so that record, is down.
  Generation generation_{};
  bool has_answered_ = false;
  wire::Horizon horizon_;
  bool is_stopped_ = false;
  bool stops_ = false;
  uint64_t floor_ = 0;
  std::map<uint64_t, Held> held_;
  std::vector<uint64_t> unconfirmed_;  // Done since the master last answered.
  Clock::time_point last_report_;
  Clock::time_point last_attempt_;
};

}  // namespace gradwell
