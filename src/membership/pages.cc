#include "membership/pages.h"

#include <utility>

#include "gradwell/hash.h"
#include "records/keys.h"

namespace gradwell {

std::vector<Transaction::Put> CutIntoPages(const std::string& prefix, const std::string& value) {
  constexpr size_t kPageBytes = 256 * kKiB;
  std::vector<Transaction::Put> pages;
  for (size_t start = 0; start < value.size(); start += kPageBytes) {
    pages.push_back(
        {fmt::format("{}{:08}", prefix, pages.size()), value.substr(start, kPageBytes)});
  }
  return pages;
}

std::string JoinPages(Store& store, const std::string& prefix, Waiter& waiter) {
  std::string value;
  for (const Entry& page : store.List(prefix, waiter).entries) value += page.value;
  return value;
}

std::string ManifestPages(const std::string& dataset, DatasetId id) {
  return keys::Manifest(Hash(dataset), Number(id));
}

std::vector<KeyRange> OtherPages(const std::string& dataset, const std::set<DatasetId>& kept) {
  std::vector<KeyRange> gaps = {KeyRange::Under(keys::Manifests(Hash(dataset)))};
  for (const DatasetId id : kept) {
    const KeyRange own = KeyRange::Under(ManifestPages(dataset, id));
    gaps.push_back({own.end, std::exchange(gaps.back().end, own.first)});
  }
  return gaps;
}

}  // namespace gradwell
