#include "master/journal.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "records/keys.h"
#include "wire/frame.h"
#include "wire/stream_limits.h"

namespace gradwell {
namespace {

constexpr int kMostAccounts = 5;
constexpr size_t kMaxAccountBytes = 500;
// Of each of a segment's two lists, which every grant may carry.
constexpr int kMostInList = 2048;

uint64_t EndOf(const wire::Segment& segment) { return segment.first() + segment.tasks(); }

uint64_t CountSetAsideIn(const wire::Segment& segment) {
  uint64_t rows = segment.more_unread() + segment.culprits().size();
  for (const wire::UnreadRows& unread : segment.unread()) rows += unread.rows();
  return rows;
}

void CheckFindings(const wire::Findings& findings) {
  const auto is_malformed = [](const wire::Segment& segment) {
    return segment.tasks() == 0 || segment.batches() == 0 || segment.tasks() > UINT32_MAX ||
           segment.ByteSizeLong() > wire::kMaxSegmentBytes;
  };
  const auto is_too_large = [](const wire::CursorPage& page) {
    return page.number() > wire::kFilePages || page.contents().size() > wire::kMaxCursorPageBytes;
  };
  if (findings.segments_size() > wire::kMostSegmentsInLook ||
      findings.cursor_size() > wire::kMostPagesInLook ||
      std::ranges::any_of(findings.segments(), is_malformed) ||
      std::ranges::any_of(findings.cursor(), is_too_large))
    throw wire::ProtocolError("what it has found in a stream is malformed");
}

}  // namespace

Journals ReadJournals(Store& store, Waiter& waiter) {
  Journals journals;
  for (const Entry& entry : store.List(keys::kJournals, waiter).entries) {
    const std::string_view rest = std::string_view(entry.key).substr(strlen(keys::kJournals));
    uint64_t id = 0;
    std::from_chars(rest.begin(), rest.end(), id, 16);
    wire::Journal part;
    if (!part.ParseFromString(entry.value))
      Fail<Error>("the store's key {} is damaged", Quoted(entry.key));
    journals[DatasetId{id}].MergeFrom(part);
  }
  return journals;
}

Journal::Journal(DatasetId id, const wire::Journal& stored)
    : id_(id), head_(stored.head()), stored_end_(head_.end()), stored_version_(head_.version()) {
  for (const wire::Segment& segment : stored.segments()) segments_[EndOf(segment)] = segment;
  for (const wire::CursorPage& page : stored.cursor()) cursor_[page.number()] = {page.contents()};
  being_stored_ = head_;
}

const wire::Segment* Journal::Find(uint64_t task) const {
  const auto found = segments_.upper_bound(task);
  return found != segments_.end() && found->second.first() <= task ? &found->second : nullptr;
}

std::vector<const wire::Segment*> Journal::From(uint64_t task) const {
  std::vector<const wire::Segment*> later;
  for (auto each = segments_.upper_bound(task); each != segments_.end(); ++each)
    later.push_back(&each->second);
  return later;
}

void Journal::Append(const wire::Findings& findings, double time) {
  CheckFindings(findings);
  if (findings.segments().empty() && findings.cursor().empty()) return;
  head_.set_version(head_.version() + 1);
  head_.set_position(findings.position());
  is_head_changed_ = true;
  for (wire::Segment segment : findings.segments()) {
    segment.set_first(head_.end());
    head_.set_end(EndOf(segment));
    changed_segments_.insert(head_.end());
    segments_[head_.end()] = std::move(segment);
  }
  for (const wire::CursorPage& page : findings.cursor()) {
    cursor_[page.number()] = {page.contents(), head_.version()};
    changed_pages_.insert(page.number());
  }
  head_.set_set_aside(head_.set_aside() + findings.set_aside());
  for (const std::string& account : findings.accounts()) NoteAccount(account, time);
}

void Journal::NoteAccount(const std::string& account, double time) {
  if (head_.accounts_size() == kMostAccounts) head_.mutable_accounts()->DeleteSubrange(0, 1);
  head_.add_accounts(account.substr(0, kMaxAccountBytes));
  head_.set_last_set_aside(time);
  is_head_changed_ = true;
}

void Journal::SetAside(uint64_t task, const wire::UnreadRows& rows, const std::string& account,
                       double time) {
  if (Find(task) == nullptr) return;
  auto& [end, segment] = *segments_.upper_bound(task);
  auto& listed = *segment.mutable_unread();
  const auto known = std::ranges::find_if(listed, [&](const wire::UnreadRows& each) {
    return each.task() == rows.task() && each.batch() == rows.batch();
  });
  if (known != listed.end()) {
    if (known->rows() >= rows.rows()) return;
    *known = rows;
  } else if (listed.size() < kMostInList) {
    *listed.Add() = rows;
  } else {
    segment.set_more_unread(segment.more_unread() + rows.rows());
  }
  changed_segments_.insert(end);
  NoteAccount(account, time);
}

void Journal::SetAsideCulprit(uint64_t task, uint64_t row, const std::string& account,
                              double time) {
  if (Find(task) == nullptr) return;
  auto& [end, segment] = *segments_.upper_bound(task);
  if (std::ranges::count(segment.culprits(), row) != 0 || segment.culprits_size() == kMostInList)
    return;
  segment.add_culprits(row);
  changed_segments_.insert(end);
  NoteAccount(account, time);
}

uint64_t Journal::CountSetAside() const {
  uint64_t count = head_.set_aside();
  for (const auto& [end, segment] : segments_) count += CountSetAsideIn(segment);
  return count;
}

void Journal::NoteCheckpoint() {
  is_head_changed_ |= !head_.is_in_checkpoint();
  head_.set_is_in_checkpoint(true);
}

wire::Journal Journal::Snapshot(uint64_t floor) const {
  wire::Journal whole;
  wire::JournalHead& head = *whole.mutable_head() = head_;
  head.set_is_in_checkpoint(true);
  for (const auto& [end, segment] : segments_) {
    if (end > floor) {
      *whole.add_segments() = segment;
    } else {
      head.set_set_aside(head.set_aside() + CountSetAsideIn(segment));
    }
  }
  for (const auto& [number, page] : cursor_) {
    wire::CursorPage& out = *whole.add_cursor();
    out.set_number(number);
    out.set_contents(page.contents);
  }
  return whole;
}

bool Journal::HasSegmentsBefore(uint64_t floor) const {
  return !segments_.empty() && segments_.begin()->first <= floor;
}

// Each key holds a Journal with one part, and the whole is their merger.
Transaction::Put Journal::PutOfHead() const {
  wire::Journal part;
  *part.mutable_head() = head_;
  return {keys::Journal(id_) + "head", part.SerializeAsString()};
}

Transaction::Put Journal::PutOf(const wire::Segment& segment) const {
  wire::Journal part;
  *part.add_segments() = segment;
  return {keys::Segment(id_, segment.first()), part.SerializeAsString()};
}

Transaction::Put Journal::PutOfPage(uint32_t number) const {
  wire::Journal part;
  wire::CursorPage& page = *part.add_cursor();
  page.set_number(number);
  page.set_contents(cursor_.at(number).contents);
  return {fmt::format("{}cursor/{:03}", keys::Journal(id_), number), part.SerializeAsString()};
}

Journal::Changes Journal::TakeChanges(uint64_t floor) {
  Changes changes;
  if (!has_changes() && !HasSegmentsBefore(floor)) return changes;
  Transaction& last = changes.last.emplace();
  for (; HasSegmentsBefore(floor); segments_.erase(segments_.begin())) {
    const auto& [end, segment] = *segments_.begin();
    head_.set_set_aside(head_.set_aside() + CountSetAsideIn(segment));
    changed_segments_.erase(end);
    last.deletes = {{keys::Segment(id_, 0), keys::Segment(id_, end)}};
  }
  last.puts.push_back(PutOfHead());
  for (const uint64_t end : std::exchange(changed_segments_, {}))
    (end > stored_end_ ? last.puts : changes.first).push_back(PutOf(segments_.at(end)));
  for (const uint32_t number : std::exchange(changed_pages_, {}))
    last.puts.push_back(PutOfPage(number));
  is_head_changed_ = false;
  being_stored_ = head_;
  return changes;
}

std::vector<Transaction::Put> Journal::AllKeys() const {
  std::vector<Transaction::Put> puts = {PutOfHead()};
  for (const auto& [end, segment] : segments_) puts.push_back(PutOf(segment));
  for (const auto& [number, page] : cursor_) puts.push_back(PutOfPage(number));
  return puts;
}

void Journal::Stored() {
  stored_end_ = being_stored_.end();
  stored_version_ = being_stored_.version();
}

}  // namespace gradwell
