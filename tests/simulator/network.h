// Connections that can be slow, cut, or blocked in one direction or at one port.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "net/address.h"
#include "simulator/kernel.h"

namespace gradwell::sim {

// Every host has one port.
Address AddressOf(Host host);
Host HostOf(const std::string& address);

// One end of a connection.
struct SocketFile : File {
  enum class State { kConnecting, kRefused, kOpen, kClosed };
  // Bytes on their way to this end. None stand for the end of the stream.
  struct Segment {
    Clock::time_point due;
    std::string bytes;
  };

  short Ready() const override;
  void Shutdown() override;

  Host host{};
  Host peer_host{};
  bool was_accepted = false;
  State state = State::kConnecting;
  std::weak_ptr<SocketFile> peer;
  std::deque<Segment> incoming;
  std::string received;
};

struct ListenerFile : File {
  short Ready() const override;
  void Shutdown() override;

  bool is_open = true;
  std::deque<std::shared_ptr<SocketFile>> backlog;
};

class Network {
 public:
  // Of one message, or one call to the store.
  static Seconds Latency();

  std::shared_ptr<ListenerFile> Listen(Host host);
  std::shared_ptr<SocketFile> Dial(Host from, Host to);
  void Send(const SocketFile& from, std::string bytes);

  bool ReachesBothWays(Host a, Host b) const { return Reaches(a, b) && Reaches(b, a); }
  // Faults may overlap, so each is undone as often as it was done.
  void Block(Host from, Host to) { blocked_.insert({from, to}); }
  void Unblock(Host from, Host to);
  // Its port drops every packet. The connections that it makes itself still work.
  void DropAtPort(Host host) { dropping_ports_.insert(host); }
  void MendPort(Host host);

  // Both choose a connection that has bytes on their way, and return false if there is none. After
  // a cut, the first of those bytes may still arrive, long after their sender has moved on.
  bool CutOne();
  bool DelayOne(Seconds delay);

 private:
  bool Reaches(Host from, Host to) const { return !blocked_.contains({from, to}); }
  void Connect(const std::weak_ptr<SocketFile>& caller);
  void Deliver(const std::weak_ptr<SocketFile>& to);
  std::shared_ptr<SocketFile> ChooseBusy();

  std::multiset<std::pair<Host, Host>> blocked_;
  std::multiset<Host> dropping_ports_;
  std::map<Host, std::weak_ptr<ListenerFile>> listeners_;
  std::vector<std::weak_ptr<SocketFile>> sockets_;
};

}  // namespace gradwell::sim
