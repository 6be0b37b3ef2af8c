#include "models/pass_reader.h"

#include "data/record_reader.h"

namespace gradwell {
namespace {

// Both must be reached before a window is shuffled.
constexpr uint64_t kWindowBytes = 16 * kMiB;
constexpr size_t kWindowSlices = 256;

struct Piece {
  uint32_t file;
  const Slice* slice;
};

}  // namespace

void ReadPass(const Job& job, uint32_t trainer, uint32_t pass, const Shuffler::Visit& visit) {
  const uint64_t pass_seed = Mix64(job.seed, pass);
  Shuffler shuffler(Mix64(pass_seed, trainer));
  uint64_t streamed_rows = 0;
  const auto add = [&](uint32_t file, const Slice& slice) {
    const Layout& layout = job.files[file].layout;
    RecordReader reader(layout, slice);
    while (const std::optional<Record> record = reader.Next()) {
      if (job.holdout.Contains(reader.rest().row - 1)) continue;
      // By a hash, since every n-th row of a patterned file could all have one label.
      const bool mine =
          layout.seekable() || Mix64(pass_seed, streamed_rows++) % job.trainer_count == trainer;
      if (mine) shuffler.Add(file, *record);
    }
  };

  std::vector<Piece> pieces;
  for (uint32_t file = 0; file < job.files.size(); ++file) {
    const auto& [layout, slices] = job.files[file];
    if (!layout.seekable()) add(file, layout.body);
    for (const Slice& slice : slices) pieces.push_back({file, &slice});
  }
  Random(pass_seed).Shuffle(pieces);
  uint64_t window_bytes = 0;
  size_t window_slices = 0;
  for (size_t i = trainer; i < pieces.size(); i += job.trainer_count) {
    add(pieces[i].file, *pieces[i].slice);
    window_bytes += pieces[i].slice->end - pieces[i].slice->offset;
    if (++window_slices < kWindowSlices || window_bytes < kWindowBytes || streamed_rows > 0)
      continue;
    shuffler.Drain(visit);
    window_bytes = 0;
    window_slices = 0;
  }
  shuffler.Drain(visit);
}

}  // namespace gradwell
