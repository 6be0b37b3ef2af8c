#pragma once

#include <functional>
#include <span>

#include "calls/lookup.h"
#include "calls/open_parameter.h"

namespace gradwell {

struct TablePull {
  const OpenParameter* table;
  std::span<const IdList> lists;
  Lookup* lookup;           // Is given the distinct ids.
  bool keeps_rows = false;  // In the lookup.
};

// Gets the index of a pull, and its rows as Lookup::rows() lays them out. Unless they are kept,
// they are valid only during the call.
using UseRows = std::function<void(size_t pull, const float* rows)>;

// Pulls the distinct rows of many tables, for a caller that uses each table's once, in order.
//
// A large pull goes in several round trips. While the servers answer one, this thread finds the
// distinct ids of the next, and the caller uses the rows of the last, which are still in the cache.
void PullOverlapped(std::span<const TablePull> pulls, const UseRows& use);

}  // namespace gradwell
