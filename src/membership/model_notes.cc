#include "membership/model_notes.h"

#include "gradwell/hash.h"
#include "membership/cluster_store.h"
#include "membership/pages.h"
#include "records/keys.h"

namespace gradwell {

std::vector<Transaction::Put> PagesOf(const ModelNotes& notes) {
  const std::string text = Encode(notes);
  const std::string prefix = keys::ModelNotesPages(Hash(text));
  std::vector<Transaction::Put> puts = CutIntoPages(prefix, text);
  puts.push_back({keys::kModelNotes, prefix});
  return puts;
}

void WriteModelNotes(Store& store, const ModelNotes& notes, Waiter& waiter) {
  for (const Transaction::Put& put : PagesOf(notes)) PutIfAbsent(store, put.key, put.value, waiter);
}

ModelNotes ReadModelNotes(Store& store, Waiter& waiter) {
  const std::optional<Entry> prefix = store.Get(keys::kModelNotes, waiter);
  return prefix ? Decode<ModelNotes>({prefix->key, JoinPages(store, prefix->value, waiter)})
                : ModelNotes();
}

}  // namespace gradwell
