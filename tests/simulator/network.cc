#include "simulator/network.h"

namespace gradwell::sim {

End& End::operator=(End&& other) noexcept {
  Close();
  connection_ = std::move(other.connection_);
  side_ = other.side_;
  return *this;
}

void End::Close() {
  if (!connection_) return;
  connection_->cut = true;
  connection_->toward[side_].clear();
}

void End::Send(const wire::Message& message, const wire::Pieces& payload) {
  static const SharedPayload none = std::make_shared<Buffer>();
  if (connection_->cut) return;
  Frame frame = {message.SerializeAsString(), none,
                 *network_->now_ + (network_->random_->Below(4) == 0 ? 1 : 0)};
  if (!payload.empty()) {
    const auto copy = std::make_shared<Buffer>();
    wire::Pieces(payload).CopyAllTo(copy->Resize(payload.size()).data());
    frame.payload = copy;
  }
  connection_->toward[1 - side_].push_back(std::move(frame));
}

bool End::CanHear() const {
  if (side_ == 1 && network_->dropping_ports_.contains(connection_->hosts[1])) return false;
  return network_->Reaches(connection_->hosts[1 - side_], connection_->hosts[side_]);
}

SharedPayload End::Receive(wire::Message& message) {
  std::deque<Frame>& frames = connection_->toward[side_];
  if (frames.empty() || frames.front().due > *network_->now_ || !CanHear()) return nullptr;
  message.ParseFromString(frames.front().message);
  SharedPayload payload = std::move(frames.front().payload);
  frames.pop_front();
  return payload;
}

bool End::broken() const {
  return connection_->cut && connection_->toward[side_].empty() && CanHear();
}

bool Network::Refuses(Host from, Host to, Incarnation incarnation) const {
  const auto listener = listeners_.find(to);
  return ReachesPort(from, to) &&
         (listener == listeners_.end() || listener->second.incarnation != incarnation);
}

std::optional<End> Network::Dial(Host from, Host to, const wire::Hello& hello) {
  if (!ReachesPort(from, to) || Refuses(from, to, Incarnation{hello.incarnation()}))
    return std::nullopt;
  const auto connection = std::make_shared<End::Connection>(End::Connection{{from, to}});
  connections_.push_back(connection);
  listeners_.at(to).backlog.push_back({hello, End(*this, connection, 1)});
  return End(*this, connection, 0);
}

std::shared_ptr<End::Connection> Network::ChooseBusy() {
  std::erase_if(connections_, [](const auto& each) { return each.expired(); });
  std::vector<std::shared_ptr<End::Connection>> busy;
  for (const std::weak_ptr<End::Connection>& each : connections_) {
    std::shared_ptr<End::Connection> connection = each.lock();
    if (!connection->toward[0].empty() || !connection->toward[1].empty())
      busy.push_back(std::move(connection));
  }
  return busy.empty() ? nullptr : busy[random_->Below(busy.size())];
}

bool Network::CutOne() {
  const std::shared_ptr<End::Connection> connection = ChooseBusy();
  if (!connection) return false;
  connection->cut = true;
  for (std::deque<End::Frame>& frames : connection->toward) {
    frames.resize(random_->Below(frames.size() + 1));
    for (End::Frame& frame : frames) frame.due += random_->Below(2) * random_->Below(30);
  }
  return true;
}

bool Network::DelayOne(Tick ticks) {
  const std::shared_ptr<End::Connection> connection = ChooseBusy();
  if (!connection) return false;
  for (std::deque<End::Frame>& frames : connection->toward) {
    if (!frames.empty()) frames.front().due += ticks;
  }
  return true;
}

}  // namespace gradwell::sim
