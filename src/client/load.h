#pragma once

#include "gradwell/client.h"
#include "modelfile/model_file.h"

namespace gradwell {

// Client::Load().
void LoadModel(const Client& client, const ModelFile& model);

}  // namespace gradwell
