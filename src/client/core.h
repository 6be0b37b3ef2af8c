#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "calls/connection.h"
#include "client/async_queue.h"
#include "creation/catalogue.h"
#include "creation/once.h"
#include "datasets/reporter.h"
#include "gradwell/client.h"

namespace gradwell {

// Owns the parts of a client, which do not know of it. A pointer to any part keeps all alive.
class ClientCore {
 public:
  static Client Connect(const ClientSetup& setup, ClientOptions options);

  // It may be called again.
  static void Close(const Client& client);
  // Has that close the reader too.
  static void Adopt(const Client& client, const std::shared_ptr<DatasetReader>& reader);

  // Each throws InvalidArgument in a forked child, or once the client is closed.
  static std::shared_ptr<ClusterConnection> ConnectionOf(const Client& client);
  static std::shared_ptr<Catalogue> CatalogueOf(const Client& client);
  static std::shared_ptr<OnceBlocks> OnceBlocksOf(const Client& client);
  static std::shared_ptr<Reporter> ReporterOf(const Client& client);
  static std::shared_ptr<AsyncQueue> AsyncQueueOf(const Client& client);

 private:
  ClientCore(const ClientSetup& setup, ClientOptions options, Waiter& waiter);

  template <class Part>
  static std::shared_ptr<Part> PartOf(const Client& client, Part ClientCore::*part);

  ClusterConnection connection_;
  Catalogue catalogue_{connection_};
  OnceBlocks once_blocks_{connection_};
  Reporter reporter_{connection_.has_store() ? &connection_.membership() : nullptr};
  AsyncQueue async_queue_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<DatasetReader>> readers_;
};

}  // namespace gradwell
