#include "datasets/master_link.h"

#include "base/fail.h"
#include "base/log.h"
#include "membership/dial_master.h"
#include "records/keys.h"

namespace gradwell {
namespace {

constexpr Seconds kReportInterval{0.1};
constexpr Seconds kReconnectInterval{1};

wire::TrainerNote NoteOf(const wire::TaskProgress& progress, bool described) {
  wire::TrainerNote note;
  *note.mutable_progress() = progress;
  if (!described) note.mutable_progress()->clear_description();
  return note;
}

wire::TrainerNote DoneNote(uint64_t ordinal) {
  wire::TrainerNote note;
  note.set_done(ordinal);
  return note;
}

}  // namespace

FrameStream GreetMaster(const Membership& membership, const Member& master,
                        wire::TrainerHello hello, Waiter& waiter, const Waiter::Subject& subject) {
  hello.set_host(membership.self().host);
  hello.set_pid(membership.self().pid);
  Waiter attempt = waiter.Attempt(kDefaultStoreTimeout);
  try {
    return DialMaster(master, membership.credentials(), std::move(hello), attempt, subject);
  } catch (const Timeout&) {
    throw Disconnected("it does not answer");
  }
}

MasterLink::MasterLink(const Membership& membership, const std::string& dataset,
                       const DatasetRecord& record, RunId run, uint32_t revivals)
    : membership_(&membership), run_(run), revivals_(revivals), is_stream_(record.is_stream) {
  hello_.set_dataset(dataset);
  hello_.set_record(Encode(record));
}

bool MasterLink::IsCurrent() const {
  return connection_ &&
         connection_->tenure == membership_->roster()->seat(keys::kMasterSeat).tenure;
}

void MasterLink::Connect(Waiter& waiter, const Waiter::Subject& subject) {
  connection_.reset();
  const Seat seat = membership_->roster()->seat(keys::kMasterSeat);
  if (seat.holder || seat.tenure != master_.tenure) master_ = seat;
  if (!master_.holder) throw Disconnected("none is running");
  connection_.emplace(GreetMaster(*membership_, *master_.holder, hello_, waiter, subject),
                      seat.tenure);
  FrameStream& stream = connection_->stream;
  for (const uint64_t ordinal : unconfirmed_)
    stream.Send(Stamped(DoneNote(ordinal)), waiter, subject);
  for (const auto& [ordinal, held] : held_)
    stream.Send(Stamped(NoteOf(held.progress, true)), waiter, subject);
}

wire::TaskAnswer MasterLink::Ask(const wire::TaskAsk& ask, Waiter& waiter) {
  wire::TrainerNote note;
  *note.mutable_ask() = ask;
  std::string trouble = "it does not answer";
  const Waiter::Subject subject = [&] {
    return fmt::format(
        "the master{}: {}",
        master_.holder ? " at " + master_.holder->address : " of " + membership_->address(),
        trouble);
  };
  for (wire::TaskAnswer answer;;) {
    try {
      if (!IsCurrent()) Connect(waiter, subject);
      trouble = "it does not answer";
      FrameStream& stream = connection_->stream;
      stream.Send(Stamped(note), waiter, subject);
      for (pollfd input = {stream.socket().fd(), POLLIN, 0}; !Receive(answer);) {
        if (!waiter.PollBriefly({&input, 1}, subject) && !IsCurrent()) {
          throw Disconnected("it was replaced");
        }
      }
      if (!answer.denial().empty())
        Fail<PermissionDenied>("the master refused this client: {}", answer.denial());
    } catch (const Disconnected& error) {
      trouble = error.what();
      connection_.reset();
      membership_->AwaitChange(*membership_->roster(), waiter, subject);
      continue;
    } catch (...) {
      connection_.reset();  // Its answer would be taken for that of the next ask.
      throw;
    }
    unconfirmed_.clear();
    if (std::exchange(generation_, Generation{answer.generation()}) !=
        Generation{answer.generation()}) {
      held_.clear();
      floor_ = 0;
      stops_ = false;
    }
    has_answered_ = true;
    is_stopped_ = answer.is_stopped();
    if (answer.has_horizon()) horizon_ = answer.horizon();
    LearnFloor(answer.floor());
    if (answer.kind() != wire::TaskAnswer::NOT_YET || ask.cannot_wait() || is_stream_)
      return answer;
    waiter.Renew();
    trouble = "other trainers have what comes first, or the end waits for a checkpoint";
    waiter.CheckIn(subject);
  }
}

bool MasterLink::Receive(wire::TaskAnswer& answer) {
  while (connection_.value().stream.ReceiveMessage(answer)) {
    if (answer.kind() != wire::TaskAnswer::STOPPING) return true;
    is_stopped_ = true;
  }
  return false;
}

wire::TrainerNote MasterLink::Stamped(wire::TrainerNote note) const {
  note.set_generation(Number(generation_));
  note.set_floor(floor_);
  note.set_stops(stops_);
  note.set_run(Number(run_));
  note.set_revivals(revivals_);
  return note;
}

void MasterLink::Tell(const wire::TrainerNote& note) {
  try {
    if (IsCurrent()) {
      connection_->stream.Queue(Stamped(note));
      if (!connection_->stream.Flush()) throw Disconnected("it takes no more");
    } else if (Since(last_attempt_) > kReconnectInterval) {
      last_attempt_ = Clock::now();
      Waiter briefly(kReportInterval);
      Connect(briefly, [] { return "the master"; });
    }
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "cannot report to the master: {}", error.what());
    connection_.reset();
  }
}

void MasterLink::Hold(uint64_t ordinal) { held_[ordinal].progress.set_ordinal(ordinal); }

void MasterLink::Start(uint64_t ordinal, uint64_t batches, const std::string& description) {
  wire::TaskProgress& progress = (held_[ordinal] = {}).progress;
  progress.set_ordinal(ordinal);
  progress.set_batches(batches);
  progress.set_description(description);
  Tell(NoteOf(progress, true));
}

void MasterLink::Advance(uint64_t ordinal, uint64_t batches) {
  Held& held = held_.at(ordinal);
  held.progress.set_batches(batches);
  if (!std::exchange(held.advanced, true)) Tell(NoteOf(held.progress, false));
  StillWorking();
}

void MasterLink::StillWorking() {
  if (Since(last_report_) < kReportInterval) return;
  last_report_ = Clock::now();
  for (const auto& [ordinal, held] : held_) Tell(NoteOf(held.progress, false));
  try {
    wire::TaskAnswer refusal;
    if (connection_ && Receive(refusal)) connection_.reset();
  } catch (const Error&) {
    connection_.reset();
  }
}

void MasterLink::Stop() {
  stops_ = is_stopped_ = true;
  Tell({});
}

void MasterLink::NoteClosed() {
  wire::TrainerNote note;
  note.set_closed(true);
  Tell(note);
}

void MasterLink::Done(uint64_t ordinal) {
  held_.erase(ordinal);
  unconfirmed_.push_back(ordinal);
  Tell(DoneNote(ordinal));
}

void MasterLink::Release(uint64_t ordinal, const std::string& failure, bool is_unreadable) {
  constexpr size_t kMaxFailureBytes = 4 * kKiB;
  // Its progress says which batch has failed.
  if (const auto held = held_.extract(ordinal); held && held.mapped().advanced)
    Tell(NoteOf(held.mapped().progress, false));
  wire::TrainerNote note;
  note.mutable_release()->set_ordinal(ordinal);
  note.mutable_release()->set_failure(failure.substr(0, kMaxFailureBytes));
  note.mutable_release()->set_is_unreadable(is_unreadable);
  Tell(note);
}

void MasterLink::Blame(uint64_t ordinal, uint64_t batches, const std::string& failure) {
  wire::TrainerNote note;
  note.mutable_release()->set_ordinal(ordinal);
  note.mutable_release()->set_failure(failure);
  note.mutable_release()->set_failed_after(batches);
  Tell(note);
}

// A destructor calls this, and the roster throws once the store is wiped.
void MasterLink::Leave() {
  wire::TrainerNote note;
  note.set_leaving(true);
  try {
    if (IsCurrent()) Tell(note);
  } catch (const StoreWiped&) {
    connection_.reset();
  }
}

}  // namespace gradwell
