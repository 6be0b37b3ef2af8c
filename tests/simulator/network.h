// A network of ordered connections that can be slow, cut, or blocked in one direction or at one
// port.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/random.h"
#include "chain/downstream.h"

namespace gradwell::sim {

using Tick = uint64_t;
// A machine. Its process may be started again, as another incarnation.
using Host = uint32_t;

class Network;

// One end of a connection, which it closes when it is destroyed.
class End {
 public:
  End(End&&) = default;
  End& operator=(End&& other) noexcept;
  ~End() { Close(); }

  void Send(const wire::Message& message, const wire::Pieces& payload = {});
  // Returns the payload of the next frame that has arrived, if one has.
  SharedPayload Receive(wire::Message& message);
  // Whether it has learned that nothing more will come.
  bool broken() const;
  // Whether it has learned that the other end is closed, though frames may still be waiting.
  bool hung_up() const { return connection_->cut && CanHear(); }

 private:
  friend class Network;

  struct Frame {
    std::string message;
    SharedPayload payload;
    Tick due;
  };
  struct Connection {
    std::array<Host, 2> hosts;  // The caller, and the listener.
    std::array<std::deque<Frame>, 2> toward;
    bool cut = false;
  };

  End(Network& network, std::shared_ptr<Connection> connection, size_t side)
      : network_(&network), connection_(std::move(connection)), side_(side) {}
  void Close();
  bool CanHear() const;

  Network* network_;
  std::shared_ptr<Connection> connection_;
  size_t side_;
};

class Network {
 public:
  struct Caller {
    wire::Hello hello;
    End end;
  };

  Network(Random& random, const Tick& now) : random_(&random), now_(&now) {}

  void Listen(Host host, Incarnation incarnation) { listeners_[host] = {incarnation}; }
  void StopListening(Host host) { listeners_.erase(host); }
  std::vector<Caller> Accept(Host host) { return std::exchange(listeners_.at(host).backlog, {}); }

  bool Reaches(Host from, Host to) const { return !blocked_.contains({from, to}); }
  bool ReachesBothWays(Host a, Host b) const { return Reaches(a, b) && Reaches(b, a); }
  // Whether dialling would prove that the incarnation has ended.
  bool Refuses(Host from, Host to, Incarnation incarnation) const;
  std::optional<End> Dial(Host from, Host to, const wire::Hello& hello);

  void Block(Host from, Host to) { blocked_.insert({from, to}); }
  void Unblock(Host from, Host to) { blocked_.erase({from, to}); }
  // Its port drops every packet. The connections that it makes itself still work.
  void DropAtPort(Host host) { dropping_ports_.insert(host); }
  void MendPort(Host host) { dropping_ports_.erase(host); }
  bool ReachesPort(Host from, Host to) const {
    return ReachesBothWays(from, to) && !dropping_ports_.contains(to);
  }
  // Both choose a connection that has frames on their way, and return false if there is none.
  // After a cut, the first of those frames may still arrive, long after their sender has moved on.
  bool CutOne();
  bool DelayOne(Tick ticks);

 private:
  friend class End;

  struct Listening {
    Incarnation incarnation;
    std::vector<Caller> backlog;
  };

  std::shared_ptr<End::Connection> ChooseBusy();

  Random* random_;
  const Tick* now_;
  std::set<std::pair<Host, Host>> blocked_;
  std::set<Host> dropping_ports_;
  std::vector<std::weak_ptr<End::Connection>> connections_;
  std::map<Host, Listening> listeners_;
};

}  // namespace gradwell::sim
