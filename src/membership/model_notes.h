// A cluster's ModelNotes in the store. Those of a model with many columns take several pages.
#pragma once

#include "records/records.h"
#include "store/store.h"

namespace gradwell {

// The pages, and last the key that points to them. Writing the same notes again is harmless.
std::vector<Transaction::Put> PagesOf(const ModelNotes& notes);
void WriteModelNotes(Store& store, const ModelNotes& notes, Waiter& waiter);
// Empty if there are none.
ModelNotes ReadModelNotes(Store& store, Waiter& waiter);

}  // namespace gradwell
