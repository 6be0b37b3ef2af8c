#include "store/store.h"

#include <algorithm>

#include "base/fail.h"

namespace gradwell {

void Transaction::Validate() const {
  const size_t operations = std::max(guards.size(), puts.size() + deletes.size());
  if (operations > kMaxOperations) {
    Fail("a transaction takes at most {} guards and as many writes, not {}", kMaxOperations,
         operations);
  }
  size_t bytes = 0;
  for (const Guard& guard : guards) bytes += guard.key.size();
  for (const KeyRange& range : deletes) bytes += range.first.size() + range.end.size();
  for (const Put& put : puts) {
    bytes += put.key.size() + put.value.size();
    const auto puts_again = [&](const Put& other) {
      return &other != &put && other.key == put.key;
    };
    const auto deletes_it = [&](const KeyRange& range) { return range.Contains(put.key); };
    if (put.key.find('\xff') != std::string::npos) Fail("the key {} is not text", Quoted(put.key));
    if (std::any_of(puts.begin(), puts.end(), puts_again) ||
        std::any_of(deletes.begin(), deletes.end(), deletes_it)) {
      Fail("a transaction writes {} twice", Quoted(put.key));
    }
  }
  if (bytes > kMaxBytes) Fail("a transaction takes at most {} bytes, not {}", kMaxBytes, bytes);
}

CommitResult CommitUntilAnswered(Store& store, const Transaction& transaction, Waiter& waiter) {
  for (;; waiter.BackOff([] { return "the store to answer a write"; })) {
    const CommitResult result = store.Commit(transaction, waiter);
    if (result.outcome != CommitResult::Outcome::kUnknown) return result;
  }
}

}  // namespace gradwell
