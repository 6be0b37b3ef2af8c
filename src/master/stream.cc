#include "master/stream.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "wire/stream_limits.h"

namespace gradwell {
namespace {

// Segments are made only a little ahead of their training, so a backlog stays at the source.
constexpr size_t kMostUnsettledSegments = 256;
constexpr uint64_t kMostUnsettledTasks = 1024;
// For this long, a look that is due waits for the trainer that made the last, which has the cursor.
constexpr Seconds kLookersPrivilege{0.15};
constexpr Seconds kLongestPause{600};
constexpr size_t kMaxTroubleBytes = 1000;

}  // namespace

Stream::Stream(std::string name, const DatasetRecord& dataset, const wire::Journal& stored,
               Seconds patience)
    : name_(std::move(name)),
      pacing_(dataset.pacing),
      patience_(patience),
      journal_(dataset.id, stored) {}

uint64_t Stream::TaskOf(uint64_t ordinal) const {
  return pacing_.has_rounds() ? ordinal / pacing_.round_size : ordinal;
}

uint32_t Stream::SlotsIn(uint64_t round) const {
  const wire::Segment* const segment = journal_.Find(round);
  if (segment == nullptr || round >= journal_.stored_end()) return 0;
  return RoundGrid{segment->batches(), pacing_.round_size}.SlotsIn(round - segment->first());
}

void Stream::Take(TrainerId trainer, const wire::TrainerNote& note, Clock::time_point now) {
  if (trainer == looker_ && note.still_looking()) heard_ = now;
  if (note.ask().has_findings()) TakeFindings(trainer, note.ask().findings(), now);
  if (note.has_trial()) search_.NoteTrial(note.trial());
  if (note.has_done()) search_.NoteDone(note.done());
  if (note.has_set_aside()) {
    const wire::SetAside& unread = note.set_aside();
    journal_.SetAside(TaskOf(unread.ordinal()), unread.rows(), unread.account(),
                      SecondsSince1970());
  }
}

void Stream::TakeFindings(TrainerId trainer, const wire::Findings& findings,
                          Clock::time_point now) {
  if (trainer == looker_) is_looking_ = false;
  if (findings.version() != journal_.head().version() || !journal_.is_cursor_stored()) return;
  journal_.Append(findings, SecondsSince1970());
  due_ = After(now, std::clamp(Seconds(findings.pause()), Seconds(0), kLongestPause));
  if (!findings.trouble().empty()) {
    left_.set_trouble(findings.trouble().substr(0, kMaxTroubleBytes));
    left_.set_has_more(false);
    looker_.reset();  // Another may be able to reach the source.
    return;
  }
  if (!findings.holds_back() || !findings.segments().empty()) held_back_since_.reset();
  if (findings.holds_back() && !held_back_since_) held_back_since_ = now;
  last_seen_ = now;
  left_ = findings;
  left_.clear_segments();
  left_.clear_cursor();
}

void Stream::Leave(TrainerId trainer) {
  sent_.erase(trainer);
  if (looker_ == trainer) looker_.reset();
}

void Stream::NoteFailure(uint64_t ordinal, uint64_t batch, const std::string& failure) {
  const std::optional<CulpritSearch::Culprit> culprit = search_.NoteFailure(ordinal, batch);
  if (!culprit) return;
  const std::string account =
      fmt::format("{} failed {} times by itself; the last time, {}", culprit->description,
                  CulpritSearch::kFailedTrials, failure);
  Log(LogLevel::kError, "dataset {}: setting a row aside: {}", Quoted(name_), account);
  journal_.SetAsideCulprit(TaskOf(ordinal), culprit->row, account, SecondsSince1970());
}

uint32_t Stream::RoomAt(uint64_t floor) const {
  const size_t unsettled = journal_.From(floor).size();
  if (unsettled > 1 && journal_.head().end() - floor >= kMostUnsettledTasks) return 0;
  return std::min<size_t>(kMostUnsettledSegments - std::min(unsettled, kMostUnsettledSegments),
                          wire::kMostSegmentsInLook);
}

bool Stream::IsLookDue(TrainerId trainer, uint32_t room, Clock::time_point now) const {
  if (!journal_.is_cursor_stored()) return false;
  const bool is_anothers = looker_ && looker_ != trainer;
  if (is_anothers && is_looking_) return now - heard_ > patience_;
  const bool is_behind = left_.has_more() && room == wire::kMostSegmentsInLook;
  return now - (is_behind ? last_seen_ : due_) >= (is_anothers ? kLookersPrivilege : Seconds(0));
}

std::optional<wire::Look> Stream::OfferLook(TrainerId trainer, uint64_t floor,
                                            Clock::time_point now) {
  const bool may_be_due = left_.has_more() || now >= due_;
  const uint32_t room = may_be_due ? RoomAt(floor) : 0;
  if (!may_be_due || !IsLookDue(trainer, room, now)) return std::nullopt;
  looker_ = trainer;
  is_looking_ = true;
  heard_ = now;
  wire::Look look;
  look.set_version(journal_.head().version());
  look.set_room(room);
  look.set_waited(Seconds(now - held_back_since_.value_or(now)).count());
  AddPages(trainer, look);
  return look;
}

void Stream::AddPages(TrainerId trainer, wire::Look& look) {
  look.set_is_first(!sent_.contains(trainer));
  std::map<uint32_t, uint64_t>& sent = sent_[trainer];
  size_t bytes = 0;
  for (const auto& [number, page] : journal_.cursor()) {
    if (const auto known = sent.find(number); known != sent.end() && known->second == page.version)
      continue;
    bytes += page.contents.size();
    if (bytes > wire::kMaxCursorPageBytes) return look.set_has_more_pages(true);
    sent[number] = page.version;
    wire::CursorPage& out = *look.add_cursor();
    out.set_number(number);
    out.set_contents(page.contents);
  }
}

const std::string& Stream::PositionAt(uint64_t floor) const {
  const wire::Segment* const oldest = journal_.Find(floor);
  return oldest != nullptr ? oldest->position() : journal_.head().position();
}

void Stream::Describe(const wire::TaskAsk& ask, wire::TaskAnswer& grant) const {
  const wire::Segment* const segment = journal_.Find(TaskOf(grant.ordinal()));
  // Only while a restore that a master left half done is being done again.
  if (segment == nullptr) return grant.set_kind(wire::TaskAnswer::NOT_YET);
  wire::Segment& out = *grant.mutable_segment();
  out.set_first(segment->first());
  *out.mutable_culprits() = segment->culprits();
  if (!ask.has_known_segment() || ask.known_segment() != segment->first()) {
    out.set_manifest(segment->manifest());
    *out.mutable_offsets() = segment->offsets();
  }
  if (const std::optional<wire::Trial> trials = search_.TrialsFor(grant.ordinal()))
    *grant.mutable_trials() = *trials;
}

// While nobody looks, nothing says that no data has come.
StreamReading Stream::Read(uint64_t floor, Clock::time_point now) const {
  constexpr Seconds kLongestLook{10};
  const double time = SecondsSince1970();
  double oldest = left_.waiting_since() != 0 ? left_.waiting_since() : time;
  StreamReading reading = {
      .end = journal_.head().end(),
      .lag_rows = left_.waiting_rows(),
      .waiting_files = left_.waiting_files(),
      .accounts = {journal_.head().accounts().begin(), journal_.head().accounts().end()},
      .last_set_aside = journal_.head().last_set_aside(),
      .trouble = left_.trouble()};
  for (const wire::Segment* const segment : journal_.From(floor)) {
    const uint64_t settled = floor - std::min(floor, segment->first());
    reading.lag_rows += segment->rows() - segment->rows() * settled / segment->tasks();
    oldest = std::min(oldest, segment->time());
  }
  reading.lag = Seconds(std::max(time - oldest, 0.0));
  if (const Seconds unseen = now - last_seen_; unseen > Seconds(left_.pause()) + kLongestLook)
    reading.lag = std::max(reading.lag, unseen);
  if (search_.blames_the_program()) {
    reading.trouble = fmt::format(
        "{} rows have failed one after another, so the trainers' program is likely at fault, and "
        "no more are set aside",
        CulpritSearch::kMostInARow);
  }
  return reading;
}

}  // namespace gradwell
