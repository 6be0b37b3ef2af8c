#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "creation/turn.h"

namespace gradwell {

// Opens parameters for a caller, who also sees those of the Initialize() that it is inside.
// Thread-safe.
class Catalogue {
 public:
  explicit Catalogue(ClusterConnection& connection) : connection_(&connection) {}

  // Null if there is none.
  std::shared_ptr<const KnownParameter> FindVisible(std::string_view name);
  // Throws InvalidArgument if the settings are wrong, or do not fit this cluster's shards.
  void CheckCanCreate(const Spec& spec) const;

  // All throw InvalidArgument if it exists as something else. `initial` holds a tensor's values.
  // Only the first has this client's writes bring the spec's settings into force.
  std::shared_ptr<KnownParameter> Open(Spec spec, Bytes initial);
  std::shared_ptr<KnownParameter> OpenOrCreate(const Spec& spec, Bytes initial);
  std::shared_ptr<KnownParameter> OpenExisting(std::string_view name, bool is_table);

  // The turn of the Initialization that the calling thread is inside, or null.
  std::shared_ptr<Turn> current_turn();
  void set_turn(std::thread::id thread, std::shared_ptr<Turn> turn);

  ClusterConnection& connection() const { return *connection_; }

 private:
  std::shared_ptr<KnownParameter> Find(Call& call, std::string_view name);
  std::shared_ptr<KnownParameter> Create(Call& call, const Spec& spec, Bytes initial);

  ClusterConnection* connection_;
  std::mutex mutex_;
  std::map<std::thread::id, std::shared_ptr<Turn>> turns_;
};

}  // namespace gradwell
