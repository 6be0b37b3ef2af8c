#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/broken_rule.h"
#include "base/ids.h"
#include "store/store.h"
#include "wire/stream.pb.h"

namespace gradwell {

using Journals = std::map<DatasetId, wire::Journal>;

Journals ReadJournals(Store& store, Waiter& waiter);

// What the master keeps of one stream: the segments that are still to be trained, and the cursor
// that says where in the source they end. The two change in one transaction, so each piece of data
// is in exactly one segment. It has no I/O or clock.
class Journal {
 public:
  Journal(DatasetId id, const wire::Journal& stored);

  const wire::JournalHead& head() const { return head_; }
  // Only tasks before this may be granted. Were the shards to have marks of a segment that the
  // next master does not know, they would take other rows for applied.
  uint64_t stored_end() const {
    return IsBroken(BrokenRule::kStoredSegments) ? head_.end() : stored_end_;
  }
  bool is_cursor_stored() const { return stored_version_ == head_.version(); }

  // Null if none has that task, or round.
  const wire::Segment* Find(uint64_t task) const;
  // The segments that end after that one.
  std::vector<const wire::Segment*> From(uint64_t task) const;

  struct Page {
    std::string contents;
    uint64_t version = 0;
  };
  const std::map<uint32_t, Page>& cursor() const { return cursor_; }

  // For findings of this version. Throws wire::ProtocolError if they are malformed.
  void Append(const wire::Findings& findings, double time);

  // Rows may be reported any number of times, and count once.
  void SetAside(uint64_t task, const wire::UnreadRows& rows, const std::string& account,
                double time);
  void SetAsideCulprit(uint64_t task, uint64_t row, const std::string& account, double time);
  uint64_t CountSetAside() const;

  void NoteCheckpoint();
  // For a checkpoint whose tasks before the floor are settled.
  wire::Journal Snapshot(uint64_t floor) const;

  bool has_changes() const { return is_head_changed_ || !changed_segments_.empty(); }
  bool HasSegmentsBefore(uint64_t floor) const;
  // What brings the store up to date, with the segments before that floor removed. Only the last
  // needs to be atomic. Stored() follows them.
  struct Changes {
    std::vector<Transaction::Put> first;
    std::optional<Transaction> last;
  };
  Changes TakeChanges(uint64_t floor);
  // For a store that has nothing of it.
  std::vector<Transaction::Put> AllKeys() const;
  void Stored();

 private:
  using Segments = std::map<uint64_t, wire::Segment>;  // By the task after each one's last.

  void NoteAccount(const std::string& account, double time);
  Transaction::Put PutOfHead() const;
  Transaction::Put PutOf(const wire::Segment& segment) const;
  Transaction::Put PutOfPage(uint32_t number) const;

  DatasetId id_;
  wire::JournalHead head_;
  Segments segments_;
  std::map<uint32_t, Page> cursor_;

  uint64_t stored_end_;
  uint64_t stored_version_;
  wire::JournalHead being_stored_;
  bool is_head_changed_ = false;
  std::set<uint64_t> changed_segments_;
  std::set<uint32_t> changed_pages_;
};

}  // namespace gradwell
