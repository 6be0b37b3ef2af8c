#pragma once

#include <string>
#include <string_view>

#include "models/job.h"
#include "models/schema.h"

namespace gradwell {

// The key of the schema's JSON in a saved model's metadata.
constexpr const char* kSchemaKey = "gradwell.train";

std::string SchemaToJson(const Schema& schema);
// Throws InvalidArgument if it is damaged or contradicts itself.
Schema SchemaFromJson(std::string_view text);

// For passing to trainers. Checkpoints hold a hash of it, so it must stay the same for the same
// job.
std::string EncodeJob(const TrainingJob& job);
TrainingJob DecodeJob(std::string_view bytes);

}  // namespace gradwell
