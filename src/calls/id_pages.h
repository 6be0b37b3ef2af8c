#pragma once

#include <functional>
#include <span>

#include "calls/open_parameter.h"

namespace gradwell {

// Visits the id of every row that the table had when this began, a page at a time and in no order.
// Some may come more than once.
void VisitIds(const OpenParameter& table,
              const std::function<void(std::span<const uint64_t>)>& visit);

}  // namespace gradwell
