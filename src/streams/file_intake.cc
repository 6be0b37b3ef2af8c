#include "streams/file_intake.h"

#include <algorithm>

#include "base/file_system.h"
#include "base/input_file.h"
#include "data/indexing.h"

namespace gradwell {
namespace {

using FileEntry = KnownFiles::File;

// A segment's manifest travels with grants, so it has few blocks.
uint64_t BlockBytesFor(uint64_t size) { return std::max<uint64_t>(size / 1024, 16 * kKiB); }

std::string_view KindOf(const Manifest& manifest) {
  return manifest.files.empty() ? "parquet" : FormatName(manifest.files[0].layout.format);
}

// Whatever else lands in the directory, such as a README, would fail every batch.
void CheckIsLike(const std::string& path, const Manifest& file, const Manifest& first) {
  if (KindOf(file) != KindOf(first))
    Fail("{} reads as {}, but the stream's first file as {}", path, KindOf(file), KindOf(first));
  if (file.files.empty() || file.files[0].layout.format != Format::kCsv) return;
  const Layout& own = file.files[0].layout;
  const Layout& other = first.files[0].layout;
  const bool fits =
      own.has_header && other.has_header
          ? std::ranges::find_first_of(own.columns, other.columns) != own.columns.end()
          : own.has_header == other.has_header && own.columns == other.columns;
  if (!fits) {
    Fail("{} has the columns {}, but the stream's first file has {}", path, ListSome(own.columns),
         ListSome(other.columns));
  }
}

bool CanBeContinued(const IndexedFile& file) {
  const Layout& layout = file.layout;
  if (layout.compressed || layout.is_parquet() || layout.encoding != kUtf8 ||
      layout.format == Format::kIdx || layout.format == Format::kRecordIo)
    return false;
  std::byte last{};
  InputFile::Reopen(layout.path).ReadAt(file.size - 1, {&last, 1});
  return last == static_cast<std::byte>(layout.newline);
}

// With `continued`, only what has been appended since.
void ReadRows(const std::string& path, const FileEntry* continued, const Manifest* first,
              const FileReading& reading, const std::function<void()>& still_reading,
              Intake& intake) {
  Manifest& manifest = intake.manifest;
  if (auto ranges = reading.find_ranges ? reading.find_ranges({path}) : std::nullopt) {
    manifest.patterns = {path};
    manifest.ranges = std::move(*ranges);
    for (const RowRange& range : manifest.ranges) manifest.rows += range.rows;
  } else {
    const bool has_model = first != nullptr && !first->files.empty();
    const LayoutHints hints =
        has_model ? reading.hints.After(first->files[0].layout) : reading.hints;
    Layout layout =
        reading.sniff ? reading.sniff(path) : SniffFiles({path}, hints, still_reading).at(0);
    if (continued != nullptr)
      layout.body = {.offset = continued->size(), .line = continued->next_line()};
    const IndexedFile& file = manifest.files.emplace_back(
        IndexFile(layout, BlockBytesFor(intake.file.size()), still_reading));
    manifest.rows = file.rows();
    if (CanBeContinued(file)) intake.file.set_next_line(file.next_line);
  }
  if (manifest.rows == 0) return;
  if (first != nullptr && !reading.sniff) CheckIsLike(path, manifest, *first);
  manifest.stamps = {{intake.file.size(), intake.file.time(), intake.file.sample()}};
  manifest.batching.batch_size = manifest.task_rows = 1;
  if (manifest.Encode().size() > wire::kMaxSegmentBytes * 3 / 4)
    Fail("{} has too many columns or row groups for a stream", path);
  if (reading.check) reading.check(manifest);
}

bool IsStillAs(const std::string& path, const FileEntry& file) {
  if (!FileSystem::Any().SizeOf(path)) return false;
  const InputFile now = InputFile::Open(path);
  return now.size() == file.size() && now.modified_at() == file.time();
}

}  // namespace

std::optional<Intake> TakeIn(const std::string& path, const FileEntry* known, const Manifest* first,
                             const FileReading& reading,
                             const std::function<void()>& still_reading) {
  Intake intake = {KnownFiles::Describe(path, {})};
  if (known != nullptr && known->is_unreadable()) known = nullptr;
  bool is_new = known == nullptr;
  try {
    FileEntry& file = intake.file = KnownFiles::Describe(path, FileStamp::Of(path));
    if (known != nullptr && known->size() == file.size() &&
        (known->sample() == file.sample() || known->sample() == 0)) {
      file.set_next_line(known->next_line());
      return intake;
    }
    const bool has_grown = known != nullptr && known->size() < file.size() &&
                           FileStamp::OfStart(path, known->size()).sample == known->sample();
    if (has_grown && known->next_line() != 0) {
      ReadRows(path, known, first, reading, still_reading, intake);
    } else if (known == nullptr || (known->gone_since() != 0 && !has_grown)) {
      is_new = true;
      ReadRows(path, nullptr, first, reading, still_reading, intake);
    } else {
      intake.refusal = fmt::format(
          "{} has changed since it was taken, and is not taken again (give new rows a file of "
          "their own)",
          path);
    }
  } catch (const InvalidArgument& error) {
    intake.manifest = {};
    intake.refusal = error.what();
    intake.file.set_is_unreadable(is_new);
    if (intake.file.size() == 0)
      return FileSystem::Any().SizeOf(path) ? std::optional(intake) : std::nullopt;
  }
  return IsStillAs(path, intake.file) ? std::optional(intake) : std::nullopt;
}

}  // namespace gradwell
