#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/ids.h"
#include "net/credentials.h"
#include "net/serving.h"
#include "wire/messages.pb.h"

namespace gradwell {

// A connection that two coroutines share, one for each direction. Either ends it for both.
struct Duplex {
  Duplex(Loop& loop, FrameStream taken) : stream(std::move(taken)), channel(loop, stream) {}

  void Close() {
    open = false;
    stream.socket().Shutdown();
  }

  FrameStream stream;
  Channel channel;
  bool open = true;
};

// Keeps a connection to one reactor of one server, from a loop's thread, until it is destroyed.
class ReactorLink {
 public:
  struct Handlers {
    // Runs for as long as a greeted connection lasts, and ends by throwing.
    std::function<Task<>(std::shared_ptr<Duplex>)> converse;
    // After each connection or attempt. `is_gone` is proof that the server's process has ended: its
    // port is closed, or another server has it.
    std::function<void(bool is_gone)> on_break;
    // Whether the conversation is to go through shared memory, if the server is on this host.
    bool wants_shared_memory = false;
  };

  // The hello names the incarnation and the reactor. No handler runs after destruction.
  ReactorLink(Loop& loop, const Address& address, const wire::Hello& hello,
              const Credentials& credentials, Handlers handlers);
  ReactorLink(const ReactorLink&) = delete;
  ReactorLink& operator=(const ReactorLink&) = delete;
  ~ReactorLink();

 private:
  struct State;

  static Task<> Keep(Loop& loop, std::shared_ptr<State> state);
  static Task<> ConnectAndConverse(Loop& loop, State& state, Seconds& pause);

  std::shared_ptr<State> state_;
};

}  // namespace gradwell
