#include "simulator/network.h"

#include <poll.h>

#include "simulator/world.h"

namespace gradwell::sim {

using State = SocketFile::State;

Address AddressOf(Host host) { return {"10.0.0." + std::to_string(host), 7000}; }
Host HostOf(const std::string& address) {
  return std::stoi(address.substr(address.rfind('.') + 1));
}

short SocketFile::Ready() const {
  if (state == State::kConnecting) return 0;
  if (state != State::kOpen) return POLLIN | POLLOUT | POLLRDHUP;
  return received.empty() ? POLLOUT : POLLIN | POLLOUT;
}

void SocketFile::Shutdown() {
  World::Get().network.Send(*this, {});
  state = State::kClosed;
  peer.reset();
  incoming.clear();
  received.clear();
  waiting.WakeAll();
}

short ListenerFile::Ready() const { return backlog.empty() ? 0 : POLLIN; }

void ListenerFile::Shutdown() {
  is_open = false;
  for (const std::shared_ptr<SocketFile>& socket : std::exchange(backlog, {})) socket->Shutdown();
}

Seconds Network::Latency() {
  return Kernel::Get().Between(Seconds(0.001), Seconds(World::Get().Chance(8) ? 0.04 : 0.015));
}

std::shared_ptr<ListenerFile> Network::Listen(Host host) {
  auto listener = std::make_shared<ListenerFile>();
  listeners_[host] = listener;
  return listener;
}

std::shared_ptr<SocketFile> Network::Dial(Host from, Host to) {
  auto caller = std::make_shared<SocketFile>();
  caller->host = from;
  caller->peer_host = to;
  Kernel::Get().Later(Latency(), [this, caller = std::weak_ptr(caller)] { Connect(caller); });
  return caller;
}

void Network::Connect(const std::weak_ptr<SocketFile>& caller) {
  const std::shared_ptr<SocketFile> near = caller.lock();
  if (!near || near->state != State::kConnecting) return;
  if (!ReachesBothWays(near->host, near->peer_host) || dropping_ports_.contains(near->peer_host))
    return Kernel::Get().Later(Seconds(0.25), [this, caller] { Connect(caller); });
  near->waiting.WakeAll();
  const std::shared_ptr<ListenerFile> listener = listeners_[near->peer_host].lock();
  near->state = listener && listener->is_open ? State::kOpen : State::kRefused;
  if (near->state == State::kRefused) return;

  const auto far = listener->backlog.emplace_back(std::make_shared<SocketFile>(*near));
  std::swap(far->host, far->peer_host);
  far->was_accepted = true;
  far->peer = near;
  near->peer = far;
  sockets_.insert(sockets_.end(), {near, far});
  listener->waiting.WakeAll();
}

void Network::Send(const SocketFile& from, std::string bytes) {
  const std::shared_ptr<SocketFile> to = from.peer.lock();
  if (!to || to->state != State::kOpen) return;
  const Seconds latency = Latency();
  to->incoming.push_back({After(Clock::now(), latency), std::move(bytes)});
  if (to->incoming.size() == 1)
    Kernel::Get().Later(latency, [this, to = from.peer] { Deliver(to); });
}

void Network::Deliver(const std::weak_ptr<SocketFile>& to) {
  const std::shared_ptr<SocketFile> end = to.lock();
  if (!end || !Reaches(end->peer_host, end->host) ||
      (end->was_accepted && dropping_ports_.contains(end->host)))
    return;
  for (; !end->incoming.empty() && end->state == State::kOpen; end->incoming.pop_front()) {
    const auto& [due, bytes] = end->incoming.front();
    if (due > Clock::now())
      return Kernel::Get().Later(due - Clock::now(), [this, to] { Deliver(to); });
    end->received += bytes;
    if (bytes.empty()) end->state = State::kClosed;
    end->waiting.WakeAll();
  }
}

void Network::Unblock(Host from, Host to) {
  blocked_.extract({from, to});
  for (const std::weak_ptr<SocketFile>& socket : sockets_) Deliver(socket);
}

void Network::MendPort(Host host) {
  dropping_ports_.extract(host);
  for (const std::weak_ptr<SocketFile>& socket : sockets_) Deliver(socket);
}

std::shared_ptr<SocketFile> Network::ChooseBusy() {
  std::erase_if(sockets_, [](const auto& each) { return each.expired(); });
  Kernel::Get().random().Shuffle(sockets_);
  for (const std::weak_ptr<SocketFile>& socket : sockets_) {
    if (!socket.lock()->incoming.empty()) return socket.lock();
  }
  return nullptr;
}

bool Network::CutOne() {
  const std::shared_ptr<SocketFile> end = ChooseBusy();
  if (!end) return false;
  Random& random = Kernel::Get().random();
  end->incoming.resize(1 + random.Below(end->incoming.size()));
  SocketFile::Segment& last = end->incoming.back();
  if (random.Below(2) == 0) last.bytes.resize(random.Below(last.bytes.size() + 1));
  if (random.Below(2) == 0) last.due = After(last.due, random.Unit() * 1.5 * kLease);
  if (const std::shared_ptr<SocketFile> sender = end->peer.lock()) sender->Shutdown();
  end->incoming.push_back({});
  return true;
}

bool Network::DelayOne(Seconds delay) {
  const std::shared_ptr<SocketFile> end = ChooseBusy();
  if (end) end->incoming.front().due = After(end->incoming.front().due, delay);
  return end != nullptr;
}

}  // namespace gradwell::sim
