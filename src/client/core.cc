#include "client/core.h"

#include "base/fail.h"
#include "client/settings.h"
#include "datasets/dataset_reader.h"

namespace gradwell {

Client ClientCore::Connect(const ClientSetup& setup, ClientOptions options) {
  if (options.timeout && !(options.timeout->count() > 0)) {
    Fail("the timeout must be positive, not {} s", options.timeout->count());
  }
  const std::function<void()> check_interrupt = options.check_interrupt;
  Waiter waiter = Waiter(options.timeout, check_interrupt).Outspoken();
  // A forked child has the parent's locks in any state and none of its threads, so it cannot take
  // its copy apart.
  return Client({new ClientCore(setup, std::move(options), waiter), [](ClientCore* core) {
                   if (!core->connection_.forked()) delete core;
                 }});
}

ClientCore::ClientCore(const ClientSetup& setup, ClientOptions options, Waiter& waiter)
    : connection_(setup, WithEnvironment(std::move(options)), waiter) {}

void ClientCore::Close(const Client& client) {
  ClientCore& core = *client.core_;
  if (core.connection_.forked()) return;
  core.async_queue_.Close();
  if (!core.connection_.BeginClosing()) return;
  const std::lock_guard lock(core.mutex_);
  for (const std::weak_ptr<DatasetReader>& each : core.readers_) {
    if (const std::shared_ptr<DatasetReader> reader = each.lock()) reader->Close();
  }
  core.reporter_.Close();
  core.connection_.Close();
}

void ClientCore::Adopt(const Client& client, const std::shared_ptr<DatasetReader>& reader) {
  ClientCore& core = *client.core_;
  const std::lock_guard lock(core.mutex_);
  std::erase_if(core.readers_, [](const auto& each) { return each.expired(); });
  core.readers_.push_back(reader);
}

template <class Part>
std::shared_ptr<Part> ClientCore::PartOf(const Client& client, Part ClientCore::*part) {
  client.core_->connection_.CheckProcess();
  return {client.core_, &(*client.core_.*part)};
}

std::shared_ptr<ClusterConnection> ClientCore::ConnectionOf(const Client& client) {
  return PartOf(client, &ClientCore::connection_);
}

std::shared_ptr<Catalogue> ClientCore::CatalogueOf(const Client& client) {
  return PartOf(client, &ClientCore::catalogue_);
}

std::shared_ptr<OnceBlocks> ClientCore::OnceBlocksOf(const Client& client) {
  return PartOf(client, &ClientCore::once_blocks_);
}

std::shared_ptr<Reporter> ClientCore::ReporterOf(const Client& client) {
  return PartOf(client, &ClientCore::reporter_);
}

std::shared_ptr<AsyncQueue> ClientCore::AsyncQueueOf(const Client& client) {
  return PartOf(client, &ClientCore::async_queue_);
}

}  // namespace gradwell
