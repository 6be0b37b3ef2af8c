#include "store/embedded.h"

#include <array>
#include <thread>

#include "net/serving.h"
#include "store/gateway_json.h"
#include "store/gateway_service.h"

#include <boost/asio/steady_timer.hpp>

namespace gradwell {
namespace {

// The largest transaction, in base64, with room for its JSON.
constexpr size_t kMaxRequestBytes = 2 * Transaction::kMaxBytes;

Task<> SendText(Socket& socket, Readiness& readiness, std::string text) {
  wire::Pieces unsent;
  unsent.Add(AsBytes(text));
  while (!socket.Send(unsent)) {
    co_await readiness.Writable();
  }
}

}  // namespace

class EmbeddedStore::Impl {
 public:
  Impl(const Address& listen, MemoryStore contents)
      : store_(std::move(contents)), listener_(listen) {
    Spawn(loop_, "the store's listener", AcceptAll(loop_, listener_, [this](Socket socket) {
            const std::string peer = socket.PeerName();
            Spawn(loop_, peer, Serve(std::move(socket)));
          }));
    thread_ = std::jthread([this] { loop_.run(); });
  }
  ~Impl() { loop_.stop(); }

  const Address& address() const { return listener_.address(); }

 private:
  Task<> Serve(Socket socket) {
    const auto readiness = std::make_shared<Readiness>(loop_, socket.fd());
    HttpRequestReader reader(kMaxRequestBytes);
    for (;;) {
      std::optional<HttpRequest> request;
      while (!(request = reader.Read(socket))) {
        co_await readiness->Readable();
      }
      if (request->path == gateway::kWatchPath) {
        co_await ServeWatch(socket, readiness, gateway::ServedWatch(*request));
        co_return;
      }
      std::string response;
      Change([&] { response = gateway::Respond(store_, *request); });
      co_await SendText(socket, *readiness, std::move(response));
    }
  }

  // A watcher that reads slowly holds one line here, and the rest waits in the bounded history.
  Task<> ServeWatch(Socket& socket, std::shared_ptr<Readiness> readiness,
                    gateway::ServedWatch watch) {
    watchers_.Add(readiness);
    co_await SendText(socket, *readiness,
                      JsonStreamStart() + JsonStreamLine(gateway::ServedWatch::Created(store_)));
    while (!watch.ended()) {
      if (const std::string news = watch.News(store_); !news.empty()) {
        co_await SendText(socket, *readiness, JsonStreamLine(news));
        continue;
      }
      co_await readiness->Readable();
      std::array<std::byte, 1> unexpected{};
      if (socket.ReceiveSome(unexpected) != 0) co_return;  // Or throws, once the watcher has left.
    }
  }

  // Brings the store to the present and runs the action. Then wakes whoever that concerns.
  void Change(const std::function<void()>& action) {
    const Revision before = store_.revision();
    store_.AdvanceTo(Clock::now());
    action();
    if (store_.revision() != before) watchers_.WakeAll();
    const std::optional<Clock::time_point> expiry = store_.next_expiry();
    if (!expiry || *expiry == expiry_timer_.expiry()) return;
    expiry_timer_.expires_at(*expiry);
    expiry_timer_.async_wait([this](boost::system::error_code cancelled) {
      if (!cancelled) Change([] {});
    });
  }

  MemoryStore store_;
  Listener listener_;
  Sleepers watchers_;
  Loop loop_{1};
  asio::steady_timer expiry_timer_{loop_};
  std::jthread thread_;
};

EmbeddedStore::EmbeddedStore(const Address& listen, MemoryStore contents)
    : impl_(std::make_unique<Impl>(listen, std::move(contents))) {}

EmbeddedStore::~EmbeddedStore() = default;

std::string EmbeddedStore::address() const { return "gradwell://" + impl_->address().ToString(); }

}  // namespace gradwell
