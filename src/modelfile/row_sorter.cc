#include "modelfile/row_sorter.h"

#include <algorithm>
#include <queue>

#include "base/fail.h"

namespace gradwell {
namespace {

size_t RowsIn(size_t bytes, size_t dim) {
  return std::max<size_t>(bytes / (sizeof(int64_t) + dim * sizeof(float)), 1);
}

// Takes rows in order, drops all but the last of each id, and passes them on in batches.
class Output {
 public:
  Output(size_t dim, const RowSorter::Visit& visit) : dim_(dim), visit_(&visit) {}

  void Add(int64_t id, const float* row) {
    if (!ids_.empty() && ids_.back() == id) {
      rows_.resize(rows_.size() - dim_);
    } else {
      if (ids_.size() == RowsIn(4 * kMiB, dim_)) Flush();
      ids_.push_back(id);
    }
    rows_.insert(rows_.end(), row, row + dim_);
  }

  void Flush() {
    if (!ids_.empty()) (*visit_)(ids_, rows_);
    ids_.clear();
    rows_.clear();
  }

 private:
  size_t dim_;
  const RowSorter::Visit* visit_;
  std::vector<int64_t> ids_;
  std::vector<float> rows_;
};

}  // namespace

class RowSorter::RunReader {
 public:
  RunReader(const File& file, Run run, size_t dim, size_t buffer_bytes)
      : file_(&file), run_(run), dim_(dim), rows_at_once_(RowsIn(buffer_bytes, dim)) {
    Fill();
  }

  int64_t id() const { return ids_[next_]; }
  const float* row() const { return rows_.data() + next_ * dim_; }
  // Returns false at the end.
  bool Advance() {
    if (++next_ == ids_.size()) Fill();
    return !ids_.empty();
  }

 private:
  void Fill() {
    ids_.resize(std::min<uint64_t>(rows_at_once_, run_.rows - read_));
    rows_.resize(ids_.size() * dim_);
    Read(read_ * sizeof(int64_t), std::as_writable_bytes(std::span(ids_)));
    Read(run_.rows * sizeof(int64_t) + read_ * dim_ * sizeof(float),
         std::as_writable_bytes(std::span(rows_)));
    read_ += ids_.size();
    next_ = 0;
  }

  void Read(uint64_t offset, MutableBytes out) const {
    if (file_->ReadAt(run_.offset + offset, out) != out.size())
      Fail<Error>("{} was cut short", file_->path());
  }

  const File* file_;
  Run run_;
  size_t dim_;
  size_t rows_at_once_;
  uint64_t read_ = 0;
  std::vector<int64_t> ids_;
  std::vector<float> rows_;
  size_t next_ = 0;
};

void RowSorter::Add(uint64_t id, const float* row) {
  held_.push_back({static_cast<int64_t>(id), held_.size()});
  rows_.insert(rows_.end(), row, row + dim_);
}

void RowSorter::VisitHeld(size_t dim, const Visit& visit) {
  if (!std::is_sorted(held_.begin(), held_.end())) std::sort(held_.begin(), held_.end());
  Output output(dim, visit);
  for (const auto& [id, place] : held_) output.Add(id, rows_.data() + place * dim);
  output.Flush();
}

void RowSorter::Spill() {
  if (held_.empty()) return;
  File& file = file_ ? *file_ : file_.emplace(File::Temporary());
  Run run = {file.Size(), 0};
  VisitHeld(0, [&](std::span<const int64_t> ids, auto /*rows*/) {
    file.Append(std::as_bytes(ids));
    run.rows += ids.size();
  });
  VisitHeld(dim_,
            [&](auto /*ids*/, std::span<const float> rows) { file.Append(std::as_bytes(rows)); });
  runs_.push_back(run);
  held_ = std::vector<Held>();
  rows_ = std::vector<float>();
}

void RowSorter::Merge(size_t dim, const Visit& visit) {
  if (runs_.empty()) return VisitHeld(dim, visit);
  Spill();
  std::vector<RunReader> readers;
  std::priority_queue<Held, std::vector<Held>, std::greater<>> fronts;
  for (const Run& run : runs_) {
    readers.emplace_back(file_.value(), run, dim,
                         std::clamp(kMemoryBytes / runs_.size(), 4 * kKiB, kMiB));
    fronts.push({readers.back().id(), readers.size() - 1});
  }
  Output output(dim, visit);
  while (!fronts.empty()) {
    const auto [id, run] = fronts.top();
    fronts.pop();
    output.Add(id, readers[run].row());
    if (readers[run].Advance()) fronts.push({readers[run].id(), run});
  }
  output.Flush();
}

uint64_t RowSorter::CountRows() {
  uint64_t count = 0;
  VisitIds([&](std::span<const int64_t> ids, auto /*rows*/) { count += ids.size(); });
  return count;
}

}  // namespace gradwell
