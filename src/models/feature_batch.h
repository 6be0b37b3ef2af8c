#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace gradwell {

// Rows as the model sees them. Features refer to the batch's distinct ids by index, so that each
// id's parameters are fetched once.
class FeatureBatch {
 public:
  struct Feature {
    uint32_t index;
    float value;
  };

  FeatureBatch();
  FeatureBatch(FeatureBatch&& other) noexcept;
  FeatureBatch& operator=(FeatureBatch&& other) noexcept;
  ~FeatureBatch();

  void Clear();
  // To the row that the next EndRow() closes.
  void AddFeature(uint64_t id, float value);
  void EndRow(double label, float weight = 1);
  // Leaves the batch as it was after the last EndRow().
  void DropOpenRow();

  size_t size() const { return labels_.size(); }
  std::span<const Feature> features(size_t row) const {
    return std::span(features_).first(row_ends_[row]).subspan(row == 0 ? 0 : row_ends_[row - 1]);
  }
  // A class's index, 0 or 1 for a binary model, or the scaled value.
  double label(size_t row) const { return labels_[row]; }
  // The training rows' mean is 1.
  float weight(size_t row) const { return weights_[row]; }

  const std::vector<uint64_t>& ids() const { return ids_; }
  // For each id, the features that use it.
  const std::vector<float>& occurrences() const { return occurrences_; }

 private:
  struct IndexOfId;

  std::unique_ptr<IndexOfId> index_of_;
  std::vector<uint64_t> ids_;
  std::vector<float> occurrences_;
  std::vector<Feature> features_;
  std::vector<size_t> row_ends_;
  std::vector<double> labels_;
  std::vector<float> weights_;
};

}  // namespace gradwell
