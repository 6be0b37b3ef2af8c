#include "streams/file_watcher.h"

#include <algorithm>

#include "base/log.h"
#include "base/object_store.h"
#include "data/task_plan.h"

namespace gradwell {
namespace {

using FileEntry = KnownFiles::File;

constexpr Seconds kPauseOnDisk{0.25};
constexpr Seconds kPauseInBucket{1};  // Each listing is paid for.
constexpr int kPausePerListing = 20;  // So a large directory takes little of a trainer's time.
// A file that could not be read may have lacked only a permission, or the right options.
constexpr Seconds kRetryInterval{60};
// The trainer may hold batches, and older files can be trained while newer ones are read.
constexpr Seconds kLongEnough{1};

double SecondsOf(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

bool IsAs(const ListedFile& listed, const FileEntry& file) {
  return listed.size == file.size() && listed.time == file.time();
}

bool CanShareBatch(const Manifest& manifest) {
  return !manifest.files.empty() && !manifest.files[0].layout.compressed &&
         !manifest.files[0].layout.is_parquet() &&
         manifest.files[0].layout.format != Format::kRecordIo;
}

}  // namespace

class FileWatcher::OneLook {
 public:
  OneLook(FileWatcher& watcher, const wire::Look& look, const Cursor& cursor,
          const std::function<void()>& still_looking)
      : watcher_(&watcher), known_(&watcher.known_), look_(&look), still_looking_(&still_looking) {
    known_->Load(cursor);
    if (cursor.contains(wire::kFilePages)) first_ = Manifest::Decode(cursor.at(wire::kFilePages));
    std::set<uint64_t> present;
    for (const ListedFile& file : watcher.listing_) present.insert(KnownFiles::KeyOf(file.path));
    known_->NoteGone(present, look.version() + 1, wire::kMaxLookBytes / 2);
  }

  wire::Findings Run() {
    for (const ListedFile& file : watcher_->listing_) {
      (*still_looking_)();
      Consider(file);
    }
    if (Seconds(look_->waited()) >= watcher_->max_wait_) CloseGroup();
    for (const Intake& held : group_) {
      findings_.set_waiting_rows(findings_.waiting_rows() + held.manifest.rows);
      findings_.set_holds_back(true);
      NoteWaitingSince(held.file.time());
    }
    known_->ForgetSome(2 * taken_, bytes_);
    known_->AddChanges(findings_);
    watcher_->settling_.EndLook();
    watcher_->memos_ = std::move(memos_);
    return std::move(findings_);
  }

 private:
  bool is_full() const {
    return findings_.has_more() || findings_.segments_size() >= static_cast<int>(look_->room()) ||
           (!findings_.segments().empty() && Since(start_) > kLongEnough);
  }

  void NoteWaitingSince(int64_t time) {
    if (findings_.waiting_since() == 0 || SecondsOf(time) < findings_.waiting_since())
      findings_.set_waiting_since(SecondsOf(time));
  }

  void Leave(int64_t time) {
    findings_.set_has_more(true);
    findings_.set_waiting_files(findings_.waiting_files() + 1);
    NoteWaitingSince(time);
  }

  void Consider(const ListedFile& listed) {
    const FileEntry* const known = known_->Find(KnownFiles::KeyOf(listed.path));
    const bool is_unchanged = known != nullptr && IsAs(listed, *known);
    if (is_unchanged && known->gone_since() != 0) {
      FileEntry back = *known;
      back.clear_gone_since();
      known_->Put(back, bytes_);
    }
    if (is_unchanged && !known->is_unreadable()) return;
    if (!watcher_->settling_.IsWhole(listed)) {
      if (is_unchanged) return;
      findings_.set_waiting_files(findings_.waiting_files() + 1);
      NoteWaitingSince(watcher_->settling_.FirstTimeOf(listed));
    } else if (is_full()) {
      if (!is_unchanged) Leave(listed.time);
    } else {
      Take(listed, known);
    }
  }

  // Where logs are rotated, a file goes on under another name, and its old name has a new file.
  void Take(const ListedFile& listed, const FileEntry* named) {
    const uint64_t identity = IdentityOf(listed.path);
    if (named != nullptr && named->identity() != identity && named->identity() != 0 &&
        IsBeside(listed.path, named->identity())) {
      if (!known_->Displace(*named, look_->version() + 1, bytes_)) return Leave(listed.time);
      named = nullptr;
    }
    const FileEntry* const same = known_->FindByIdentity(identity);
    std::optional<FileEntry> renamed;
    if (same != nullptr && same != named &&
        (named == nullptr || named->identity() != identity || named->size() < same->size())) {
      (renamed = *same)->set_gone_since(look_->version() + 1);
    }
    std::optional<Intake> intake = Examine(listed, renamed ? &*renamed : named);
    if (!intake) return;
    intake->refusal.empty() ? Accept(std::move(*intake)) : Refuse(listed, named, *intake);
  }

  std::optional<Intake> Examine(const ListedFile& listed, const FileEntry* known) {
    const std::string state = known != nullptr ? known->SerializeAsString() : "";
    const auto memo = watcher_->memos_.find(listed.path);
    if (memo != watcher_->memos_.end() && memo->second.listed == listed &&
        memo->second.known == state && Since(memo->second.time) < kRetryInterval)
      return (memos_[listed.path] = memo->second).intake;
    const Manifest* first = first_ ? &*first_ : nullptr;
    if (first == nullptr && !group_.empty()) first = &group_[0].manifest;
    std::optional<Intake> intake =
        TakeIn(listed.path, known, first, watcher_->reading_, *still_looking_);
    if (!intake || (intake->file.size() != 0 && !IsAs(listed, intake->file))) return std::nullopt;
    const FileEntry* const moved = known == nullptr ? known_->FindMoved(intake->file) : nullptr;
    if (moved != nullptr && !moved->is_unreadable()) intake = Intake{intake->file};
    memos_[listed.path] = {listed, state, *intake, Clock::now()};
    return intake;
  }

  void Refuse(const ListedFile& listed, const FileEntry* known, const Intake& intake) {
    if (known != nullptr && IsAs(listed, *known)) return;
    FileEntry file = intake.file;
    file.set_size(listed.size);
    file.set_time(listed.time);
    file.clear_next_line();
    const std::string account = intake.refusal.substr(0, 500);
    if (!known_->Put(file, bytes_ + account.size())) return Leave(listed.time);
    Log(LogLevel::kWarning, "setting a file aside: {}", intake.refusal);
    bytes_ += account.size();
    findings_.add_accounts(account);
    findings_.set_set_aside(findings_.set_aside() + 1);
  }

  void Accept(Intake intake) {
    const uint64_t rows = intake.manifest.rows;
    if (rows == 0) {
      if (!known_->Put(intake.file, bytes_)) Leave(intake.file.time());
      return;
    }
    const uint64_t batch_size = watcher_->batching_.batch_size;
    const bool can_share = CanShareBatch(intake.manifest);
    if (!can_share || group_rows_ + rows > batch_size) CloseGroup();
    if (is_full()) return Leave(intake.file.time());
    group_rows_ += rows;
    group_.push_back(std::move(intake));
    if (!can_share || group_rows_ >= batch_size) CloseGroup();
  }

  // Makes a segment of as many of its files as this look has room for.
  void CloseGroup() {
    Manifest joint = {.batching = watcher_->batching_};
    size_t own_bytes = 0;
    for (const Intake& each : group_) {
      const Manifest& own = each.manifest;
      const std::string encoded = own.Encode();
      const size_t bytes = encoded.size() + 100;
      const size_t as_first = first_ ? 0 : bytes;
      if (findings_.has_more() || own_bytes + bytes > wire::kMaxSegmentBytes ||
          !known_->Put(each.file, bytes_ + bytes + as_first)) {
        Leave(each.file.time());
        continue;
      }
      if (!first_) AddPage(wire::kFilePages, encoded, findings_);
      if (!first_) first_ = own;
      own_bytes += bytes;
      bytes_ += bytes + as_first;
      ++taken_;
      joint.patterns = own.patterns;
      joint.ranges = own.ranges;
      joint.files.insert(joint.files.end(), own.files.begin(), own.files.end());
      joint.stamps.push_back(own.stamps.at(0));
      joint.rows += own.rows;
    }
    if (joint.rows > 0) {
      ChooseTaskSize(joint);
      *findings_.add_segments() = SegmentOf(joint, SecondsOf(group_[0].file.time()));
    }
    group_.clear();
    group_rows_ = 0;
  }

  FileWatcher* watcher_;
  KnownFiles* known_;
  const wire::Look* look_;
  const std::function<void()>* still_looking_;
  const Clock::time_point start_ = Clock::now();
  std::optional<Manifest> first_;
  std::map<std::string, Memo> memos_;
  std::vector<Intake> group_;  // Of the next segment.
  uint64_t group_rows_ = 0;
  size_t bytes_ = 0;  // Of the findings, without the pages that list files.
  size_t taken_ = 0;
  wire::Findings findings_;
};

FileWatcher::FileWatcher(std::vector<std::string> patterns, const Batching& batching,
                         FileReading reading, Seconds max_wait, std::optional<Seconds> settle)
    : patterns_(std::move(patterns)),
      batching_(batching),
      reading_(std::move(reading)),
      max_wait_(max_wait),
      settling_(settle) {}

wire::Findings FileWatcher::Look(const wire::Look& look, const Cursor& cursor,
                                 const std::function<void()>& still_looking) {
  // A backlog is worked off from one listing, for as long as another would have been put off.
  has_more_ &=
      Since(listed_at_) < kPausePerListing * listing_took_ && look.version() == next_version_;
  if (!has_more_) {
    const Clock::time_point start = Clock::now();
    listing_ = ListArrivals(patterns_);
    listing_took_ = Since(start);
    listed_at_ = Clock::now();
  }
  wire::Findings findings;
  try {
    findings = OneLook(*this, look, cursor, still_looking).Run();
  } catch (const Error& error) {
    throw Timeout(error.what());
  }
  has_more_ = findings.has_more();
  next_version_ = look.version() + (findings.cursor().empty() ? 0 : 1);
  const Seconds least = std::ranges::any_of(patterns_, IsObjectUrl) ? kPauseInBucket : kPauseOnDisk;
  findings.set_pause(std::max(least, kPausePerListing * listing_took_).count());
  return findings;
}

}  // namespace gradwell
