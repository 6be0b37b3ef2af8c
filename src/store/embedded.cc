#include "store/embedded.h"

#include <array>
#include <map>

#include "http/connection.h"
#include "store/connect.h"
#include "store/gateway_json.h"
#include "store/gateway_service.h"

namespace gradwell {
namespace {

// The largest transaction, in base64, with room for its JSON.
constexpr size_t kMaxRequestBytes = 2 * Transaction::kMaxBytes;

}  // namespace

class EmbeddedStore::Impl {
 public:
  Impl(const Address& listen, MemoryStore contents, Credentials credentials)
      : store_(std::move(contents)), listener_(listen), credentials_(std::move(credentials)) {
    credentials_.CheckListener(listener_);
    if (!listener_.is_wildcard()) credentials_.hosts.push_back(listen.host);
    Spawn(loop_, "the store's listener", AcceptAll(loop_, listener_, [this](Socket socket) {
            const std::string peer = socket.PeerName();
            Spawn(loop_, peer, Serve(std::move(socket)));
          }));
    thread_.emplace(loop_);
  }

  const Address& address() const { return listener_.address(); }

 private:
  Task<> Serve(Socket socket) {
    HttpConnection connection(loop_, std::move(socket), credentials_);
    for (;;) {
      HttpRequest request = co_await connection.ReadHead();
      co_await connection.ReadBody(request, kMaxRequestBytes);
      if (request.path == gateway::kWatchPath) {
        co_await ServeWatch(connection, gateway::ServedWatch(request));
        co_return;
      }
      HttpResponse response;
      Change([&] { response = gateway::Respond(store_, request); });
      co_await connection.Answer(std::move(response));
    }
  }

  // A watcher that reads slowly holds one line here, and the rest waits in the bounded history.
  Task<> ServeWatch(HttpConnection& connection, gateway::ServedWatch watch) {
    watchers_[{watch.range().first, watch.range().end}].Add(connection.readiness());
    co_await connection.Send(JsonStreamHead(),
                             JsonStreamLine(gateway::ServedWatch::Created(store_)));
    while (!watch.ended()) {
      if (const std::string news = watch.News(store_); !news.empty()) {
        co_await connection.Send(JsonStreamLine(news));
        continue;
      }
      co_await connection.readiness()->Readable();
      std::array<std::byte, 1> unexpected{};
      // Or throws, once the watcher has left.
      if (connection.socket().ReceiveSome(unexpected) != 0) co_return;
    }
  }

  // Brings the store to the present and runs the action. Then wakes whoever that concerns.
  void Change(const std::function<void()>& action) {
    const Revision before = store_.revision();
    store_.AdvanceTo(Clock::now());
    action();
    if (store_.revision() != before) WakeWatchers(After(before));
    const std::optional<Clock::time_point> expiry = store_.next_expiry();
    if (expiry && std::exchange(next_expiry_, *expiry) != *expiry)
      expiry_timer_.emplace(loop_, *expiry).OnExpiry([this] { Change([] {}); });
  }

  void WakeWatchers(Revision first) {
    std::erase_if(watchers_, [](const auto& group) { return group.second.empty(); });
    for (auto& [range, sleepers] : watchers_) {
      const auto events = store_.EventsFrom(first, {range.first, range.second});
      if (!events || !events->empty()) sleepers.WakeAll();
    }
  }

  MemoryStore store_;
  Listener listener_;
  Credentials credentials_;
  std::map<std::pair<std::string, std::string>, Sleepers> watchers_;  // By their range.
  Loop loop_;
  Clock::time_point next_expiry_;
  std::optional<Timer> expiry_timer_;
  std::optional<LoopThreads> thread_;
};

EmbeddedStore::EmbeddedStore(const Address& listen, MemoryStore contents, Credentials credentials,
                             const std::string& host) {
  credentials.hosts.push_back(host);
  impl_ = std::make_unique<Impl>(listen, std::move(contents), std::move(credentials));
  const Address& own = impl_->address();
  address_ = StoreAddress::OfEmbedded(host.empty() ? own : Address{host, own.port});
}

EmbeddedStore::~EmbeddedStore() = default;

}  // namespace gradwell
