#pragma once

#include "gradwell/client.h"
#include "modelfile/model_file.h"

namespace gradwell {

// What Client::Load() does once it has decided to. `check` runs before each write.
void LoadModel(
    const Client& client, const ModelFile& model, const LoadOptions& options = {},
    const std::function<void()>& check = [] {});

}  // namespace gradwell
