#include "calls/openings.h"

#include <algorithm>

#include "base/fail.h"

namespace gradwell {
namespace {

template <class T>
void KeepAsLatest(std::vector<T>& latest, const T& value) {
  constexpr size_t kMostKept = 64;
  std::erase(latest, value);
  if (latest.size() == kMostKept) latest.erase(latest.begin());
  latest.push_back(value);
}

}  // namespace

void FailAsDropped(const std::string& name) {
  Fail("{} has been dropped (open it again for a new one of that name)", Quoted(name));
}

void Openings::NoteOpened(Term creator, const Spec& spec) {
  const std::lock_guard lock(mutex_);
  Opening& opening = openings_[{KeyOf(spec.name), creator}];
  if (!opening.specs.empty() && opening.specs.back() == spec) return;
  KeepAsLatest(opening.specs, spec);
  opening.has_sent_spec = false;
  opening.datasets.clear();
}

Openings::Opening Openings::Get(const Id& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = openings_.find(id);
  return found == openings_.end() ? Opening() : found->second;
}

bool Openings::IsPrepared(const Id& id, Generation generation, std::optional<DatasetId> dataset,
                          bool has_changed_settings) const {
  const std::lock_guard lock(mutex_);
  const auto found = openings_.find(id);
  const bool has_news = dataset || has_changed_settings;
  if (found == openings_.end()) return !has_news;
  const Opening& opening = found->second;
  if (!has_news && opening.specs.empty()) return true;
  return opening.has_sent_spec && opening.generation == generation &&
         (!dataset || std::count(opening.datasets.begin(), opening.datasets.end(), *dataset) != 0);
}

void Openings::NotePrepared(const Id& id, const Opening& sent, Generation generation,
                            std::optional<DatasetId> dataset) {
  const std::lock_guard lock(mutex_);
  Opening& opening = openings_[id];
  if (opening.specs != sent.specs) return;
  if (std::exchange(opening.generation, generation) != generation) opening.datasets.clear();
  opening.has_sent_spec = true;
  if (dataset) KeepAsLatest(opening.datasets, *dataset);
}

void Openings::NoteDropped(ParameterKey key, Term creator) {
  const std::lock_guard lock(mutex_);
  openings_.erase({key, creator});
  dropped_.emplace(key, creator);
  has_dropped_ = true;
}

bool Openings::WasDropped(ParameterKey key, Term creator) const {
  if (!has_dropped_) return false;
  const std::lock_guard lock(mutex_);
  return dropped_.contains({key, creator});
}

}  // namespace gradwell
