#pragma once

#include "checkpoint/model_file.h"
#include "gradwell/client.h"

namespace gradwell {

// Client::Load().
void LoadModel(const Client& client, const ModelFile& model);

}  // namespace gradwell
