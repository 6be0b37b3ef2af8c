#pragma once

#include <string>
#include <vector>

#include "checkpoint/safetensors.h"
#include "gradwell/client.h"

namespace gradwell {

// Pulls the parameters into one model file, which it replaces atomically. It holds one tensor, or
// the tables' ids and a few megabytes of their rows, at a time. Updates that arrive meanwhile may
// be saved in part.
void SaveModel(const std::string& path, const std::vector<Tensor>& tensors,
               const std::vector<Table>& tables, Metadata metadata);

}  // namespace gradwell
