#include "models/feature_batch.h"

#include <boost/unordered/unordered_flat_map.hpp>

namespace gradwell {

struct FeatureBatch::IndexOfId : boost::unordered_flat_map<uint64_t, uint32_t> {};

FeatureBatch::FeatureBatch() : index_of_(std::make_unique<IndexOfId>()) {}
FeatureBatch::FeatureBatch(FeatureBatch&& other) noexcept = default;
FeatureBatch& FeatureBatch::operator=(FeatureBatch&& other) noexcept = default;
FeatureBatch::~FeatureBatch() = default;

void FeatureBatch::Clear() {
  index_of_->clear();
  ids_.clear();
  occurrences_.clear();
  features_.clear();
  row_ends_.clear();
  labels_.clear();
  weights_.clear();
}

void FeatureBatch::AddFeature(uint64_t id, float value) {
  const auto [entry, is_new] = index_of_->try_emplace(id, static_cast<uint32_t>(ids_.size()));
  if (is_new) {
    ids_.push_back(id);
    occurrences_.push_back(0);
  }
  ++occurrences_[entry->second];
  features_.push_back({entry->second, value});
}

void FeatureBatch::DropOpenRow() {
  for (const size_t end = row_ends_.empty() ? 0 : row_ends_.back(); features_.size() > end;
       features_.pop_back())
    --occurrences_[features_.back().index];
  for (; !ids_.empty() && occurrences_.back() == 0; occurrences_.pop_back()) {
    index_of_->erase(ids_.back());
    ids_.pop_back();
  }
}

void FeatureBatch::EndRow(double label, float weight) {
  row_ends_.push_back(features_.size());
  labels_.push_back(label);
  weights_.push_back(weight);
}

}  // namespace gradwell
