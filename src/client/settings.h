// Options as "name=value" texts, which is how C and Python give them. Unlike a struct's layout,
// these can grow without breaking a program that was built before.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gradwell/client.h"

namespace gradwell {

using SettingList = std::vector<std::string>;

// Each throws InvalidArgument for a name that it does not have, or a value that it cannot read.
// docs/c.md lists them.
ClientOptions ReadClientOptions(const SettingList& settings);
DatasetOptions ReadDatasetOptions(const SettingList& settings);
Optimizer ReadOptimizer(const SettingList& settings);
Initializer ReadInitializer(const SettingList& settings);
struct RowKeeping {
  Retention retention;
  Storage storage = Storage::kFloat32;
};
RowKeeping ReadRowKeeping(const SettingList& settings);
// All but `only`.
LoadOptions ReadLoadOptions(const SettingList& settings);
// Lets variables change the options that are at their defaults.
ClientOptions WithEnvironment(ClientOptions options);
// "0.1", or steps and rates as in "0:0,1000:0.1", which ",per_dataset" may follow.
Schedule ReadSchedule(std::string_view text);

}  // namespace gradwell
