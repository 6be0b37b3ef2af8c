#include "data/indexing.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <set>

#include "base/environment.h"
#include "base/input_file.h"
#include "data/record_reader.h"

namespace gradwell {
namespace {

using LayoutOf = std::function<Layout(size_t file)>;

// Small enough that a task can mix rows from many places, and large enough that there are at most
// about a million.
uint64_t BlockBytes(const std::vector<IndexedFile>& files) {
  uint64_t total = 0;
  for (const IndexedFile& file : files) total += file.size;
  return std::max(total >> 20, std::min<uint64_t>(total >> 14, 256 * kKiB));
}

void CutIntoBlocks(IndexedFile& file, uint64_t block_bytes,
                   const std::function<bool()>& is_abandoned) {
  constexpr uint64_t kRowsBetweenCalls = 256;
  constexpr uint64_t kUsualParquetRatio = 4;  // Of its text to its size.
  RecordReader reader(file.layout);
  Block block = {reader.rest()};
  std::set<uint64_t> group_ends;
  for (const uint64_t rows : file.layout.row_groups)
    group_ends.insert(rows + (group_ends.empty() ? 0 : *group_ends.rbegin()));
  uint64_t block_text = 0;
  const auto end_block = [&] {
    file.text_bytes += std::exchange(block_text, 0);
    block.slice.end = reader.rest().offset;
    file.blocks.push_back(std::exchange(block, {reader.rest()}));
  };
  while (const std::optional<Record> record = reader.Next()) {
    if (reader.rest().row % kRowsBetweenCalls == 0 && is_abandoned()) return;
    ++block.rows;
    block.checksum = ExtendChecksum(block.checksum, record->text);
    block_text += record->text.size() + 1;
    const bool ends_group = group_ends.contains(reader.rest().row);
    const uint64_t bytes = file.layout.is_parquet() ? block_text / kUsualParquetRatio
                                                    : reader.rest().offset - block.slice.offset;
    if (!file.layout.compressed && !reader.inside_chunk() && (bytes >= block_bytes || ends_group))
      end_block();
  }
  if (block.rows > 0) end_block();
  file.next_line = reader.rest().line;
  file.CheckSize();
}

// Every file must have its path and size.
void IndexAll(std::vector<IndexedFile>& files, const LayoutOf& layout_of,
              const std::function<void()>& check_interrupt) {
  constexpr size_t kMostThreads = 16;
  const uint64_t block_bytes = BlockBytes(files);
  std::atomic<size_t> next = 0;
  std::atomic<bool> abandoned = false;
  const auto work = [&] {
    for (size_t i = next++; i < files.size() && !abandoned; i = next++) {
      if (files[i].size == 0) continue;
      files[i].layout = layout_of(i);
      CutIntoBlocks(files[i], block_bytes, [&] { return abandoned.load(); });
    }
  };
  std::vector<std::future<void>> workers;
  try {
    const size_t threads = std::clamp<size_t>(CountCores(), 1, kMostThreads);
    while (workers.size() < std::min(threads, files.size())) {
      workers.push_back(std::async(std::launch::async, work));
    }
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
        if (check_interrupt) check_interrupt();
      }
      worker.get();
    }
  } catch (...) {
    abandoned = true;
    throw;
  }
}

IndexedFile Unindexed(const std::string& path) {
  return {Layout{.path = path}, InputFile::Open(path).size()};
}

// A file of one column is more likely a list than a table, and must not lose a line as its header.
Layout SniffForDataset(const std::string& path, LayoutHints hints) {
  Layout layout = Sniff(path, hints);
  if (layout.is_parquet()) {
    Fail("{} is Parquet, which only the command line and Python read, and Python not beside text",
         path);
  }
  const bool surely_csv = hints.format || hints.separator || hints.has_header ||
                          path.ends_with(".csv") ||
                          (layout.compressed && path.substr(0, path.rfind('.')).ends_with(".csv"));
  if (layout.format != Format::kCsv || layout.columns.size() > 1 || surely_csv) return layout;
  hints.format = Format::kLines;
  return Sniff(path, hints);
}

}  // namespace

std::vector<Layout> SniffFiles(const std::vector<std::string>& paths, const LayoutHints& hints,
                               const std::function<void()>& check_interrupt) {
  std::vector<Layout> layouts;
  for (const std::string& path : paths) {
    check_interrupt();
    if (Unindexed(path).size == 0) continue;
    layouts.push_back(SniffForDataset(path, layouts.empty() ? hints : hints.After(layouts[0])));
  }
  return layouts;
}

std::vector<IndexedFile> IndexFiles(const std::vector<std::string>& paths, const LayoutHints& hints,
                                    const std::function<void()>& check_interrupt) {
  std::vector<IndexedFile> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) files.push_back(Unindexed(path));
  const size_t first = std::find_if(files.begin(), files.end(),
                                    [](const IndexedFile& file) { return file.size > 0; }) -
                       files.begin();
  if (first == files.size()) return files;
  const Layout leading = SniffForDataset(paths[first], hints);
  const LayoutHints later = hints.After(leading);
  IndexAll(
      files, [&](size_t i) { return i == first ? leading : SniffForDataset(paths[i], later); },
      check_interrupt);
  return files;
}

std::vector<IndexedFile> IndexFiles(const std::vector<Layout>& layouts,
                                    const std::function<void()>& check_interrupt) {
  std::vector<IndexedFile> files;
  files.reserve(layouts.size());
  for (const Layout& layout : layouts) files.push_back(Unindexed(layout.path));
  IndexAll(
      files, [&](size_t i) { return layouts[i]; }, check_interrupt);
  return files;
}

IndexedFile IndexFile(const Layout& layout, uint64_t block_bytes,
                      const std::function<void()>& check_interrupt) {
  IndexedFile file = {layout, Unindexed(layout.path).size};
  CutIntoBlocks(file, block_bytes, [&] {
    check_interrupt();
    return false;
  });
  return file;
}

}  // namespace gradwell
