#include "master/balancer.h"
#include "base/bytes.h"

#include <algorithm>
#include <tuple>

namespace gradwell {
namespace {

constexpr int kMaxTransfers = 4;

// As shares of a server's memory limit. It takes copies beyond its fair share only while it stays
// below the first, and gives them back above the second. Its fair share may fill it to the third.
constexpr double kFullAfterRepair = 0.85;
constexpr double kNearlyFull = 0.92;
constexpr double kFull = 0.96;

}  // namespace

Balancer::Balancer(std::vector<Chain>& chains, Servers servers, const Census& census)
    : chains_(&chains),
      servers_(std::move(servers)),
      census_(&census),
      replicas_(census.replicas),
      fair_share_(static_cast<int>(
          DivideUp(chains.size() * std::min(census.replicas, census.desired_servers),
                   census.desired_servers))) {
  for (const std::vector<Node>* list : {&servers_.known, &servers_.serving}) {
    for (const Node& node : *list) {
      loads_[node.incarnation] = {.reactor_copies = std::vector<int>(node.reactors),
                                  .host = node.host,
                                  .serving = list == &servers_.serving};
    }
  }
  for (const Node& node : servers_.serving) one_on_host_.emplace(node.host, node.incarnation);
  for (const Chain& chain : chains) Count(chain, 1);
}

void Balancer::Count(const Chain& chain, int sign) {
  std::vector<Copy> copies = chain.members;
  if (chain.joiner) {
    for (const Copy& end : {chain.members.back(), *chain.joiner})
      loads_.at(end.server).transfers += sign;
    copies.push_back(*chain.joiner);
  }
  for (const Copy& copy : copies) loads_.at(copy.server).bytes += sign * BytesOf(chain);
  std::erase_if(copies, [&](const Copy& copy) { return copy.server == chain.leaver; });
  for (const Copy& copy : copies) {
    loads_.at(copy.server).copies += sign;
    loads_.at(copy.server).reactor_copies.at(copy.reactor) += sign;
  }
  if (!copies.empty()) loads_.at(chain.next_head.value_or(copies.front().server)).heads += sign;
}

uint64_t Balancer::BytesOf(const Chain& chain) const {
  const auto found = census_->shard_bytes.find(static_cast<uint32_t>(&chain - chains_->data()));
  return found == census_->shard_bytes.end() ? 0 : found->second;
}

double Balancer::FullnessOf(Incarnation server, uint64_t more) const {
  return static_cast<double>(loads_.at(server).bytes + more) /
         static_cast<double>(census_->HealthOf(server).memory_limit_bytes);
}

bool Balancer::HasRoomFor(const Chain& chain, Incarnation server) const {
  return FullnessOf(server, BytesOf(chain)) <=
         (loads_.at(server).copies < fair_share_ ? kFull : kFullAfterRepair);
}

// While all servers are there, moves relieve a full one at no cost in copies, so it gives some up
// only once it has had to refuse memory. A refusal by one that is half empty is the request's
// fault.
bool Balancer::MustFreeMemory(Incarnation server) const {
  const bool lacks_servers =
      servers_.serving.size() < census_->desired_servers + servers_.shunned.size();
  return loads_.at(server).copies > fair_share_ &&
         ((lacks_servers && FullnessOf(server) > kNearlyFull) ||
          (census_->HealthOf(server).lacks_memory && FullnessOf(server) > 0.5));
}

// After a loss, the servers that are left may not hold every copy of what is to be restored.
uint32_t Balancer::CopiesThatFit() const {
  double room = 0;
  for (const Node& node : servers_.serving)
    room += static_cast<double>(census_->HealthOf(node.incarnation).memory_limit_bytes);
  room *= servers_.serving.size() < census_->desired_servers ? kFullAfterRepair : 1;
  double model = 1;
  for (const Chain& chain : *chains_) model += static_cast<double>(BytesOf(chain));
  return static_cast<uint32_t>(std::clamp(room / model, 1.0, static_cast<double>(replicas_)));
}

// While a member is unaccounted for, it is not known what the chain needs.
bool Balancer::IsAvailable(const Chain& chain) const {
  return !chain.lost() && !chain.moving() && !chain.absentee &&
         std::all_of(chain.members.begin(), chain.members.end(), [&](const Copy& copy) {
           return loads_.at(copy.server).serving || servers_.leaving.contains(copy.server);
         });
}

bool Balancer::AllAreLeaving(const Chain& chain) const {
  return std::all_of(chain.members.begin(), chain.members.end(),
                     [&](const Copy& copy) { return servers_.leaving.contains(copy.server); });
}

int Balancer::CountOnHost(const Chain& chain, Incarnation server,
                          std::optional<Incarnation> without) const {
  return static_cast<int>(
      std::count_if(chain.members.begin(), chain.members.end(), [&](const Copy& copy) {
        return copy.server != without && loads_.at(copy.server).host == loads_.at(server).host;
      }));
}

std::optional<Incarnation> Balancer::ChooseServer(const Chain& chain,
                                                  std::optional<Incarnation> leaver) const {
  const auto cost = [&](Incarnation server) {
    const Load& load = loads_.at(server);
    return std::tuple(servers_.shunned.contains(server), !HasRoomFor(chain, server),
                      CountOnHost(chain, server, leaver), load.copies, load.transfers,
                      chain.lost() ? load.heads : -load.heads);
  };
  const bool is_desperate = !chain.lost() && AllAreLeaving(chain);
  std::optional<Incarnation> best;
  for (const Node& node : servers_.serving) {
    const bool is_fit = !servers_.shunned.contains(node.incarnation) &&
                        (chain.lost() || HasRoomFor(chain, node.incarnation));
    const bool may_do = is_desperate && FullnessOf(node.incarnation, BytesOf(chain)) <= kFull &&
                        !census_->HealthOf(node.incarnation).lacks_memory;
    if (chain.HasMember(node.incarnation) || !(is_fit || may_do)) continue;
    if (!best || cost(node.incarnation) < cost(*best)) best = node.incarnation;
  }
  return best;
}

Copy Balancer::CopyOn(Incarnation server) const {
  const std::vector<int>& reactors = loads_.at(server).reactor_copies;
  return {server, static_cast<uint32_t>(std::min_element(reactors.begin(), reactors.end()) -
                                        reactors.begin())};
}

void Balancer::FoundLostChains() {
  const uint32_t copies = CopiesThatFit();
  for (Chain& chain : *chains_) {
    if (!chain.lost()) continue;
    while (chain.members.size() < copies) {
      const std::optional<Incarnation> server = ChooseServer(chain, std::nullopt);
      if (!server) break;
      Count(chain, -1);
      chain.members.push_back(CopyOn(*server));
      chain.founded = Epoch{Number(chain.epoch) + 1};
      Count(chain, 1);
    }
    Count(chain, -1);
    std::stable_sort(chain.members.begin(), chain.members.end(), [&](const Copy& a, const Copy& b) {
      return loads_.at(a.server).heads < loads_.at(b.server).heads;
    });
    Count(chain, 1);
  }
}

std::set<Incarnation> Balancer::FreeMemory() {
  std::set<Incarnation> relieved;
  for (const Node& node : servers_.serving) {
    const Incarnation server = node.incarnation;
    const auto stays = [&](const Copy& copy) {
      return copy.server != server && loads_.at(copy.server).serving &&
             census_->IsResponsive(copy.server) && !census_->HealthOf(copy.server).cannot_write;
    };
    for (Chain& chain : *chains_) {
      if (!MustFreeMemory(server)) break;
      if (!chain.Uses(server) || std::none_of(chain.members.begin(), chain.members.end(), stays))
        continue;
      Count(chain, -1);
      chain.Remove(server);
      Count(chain, 1);
      relieved.insert(server);
    }
  }
  servers_.shunned.insert(relieved.begin(), relieved.end());
  return relieved;
}

bool Balancer::LacksRoom(const Chain& chain) const {
  if (!IsAvailable(chain) || (chain.members.size() >= replicas_ && !AllAreLeaving(chain)))
    return false;
  bool has_candidate = false;
  for (const Node& node : servers_.serving) {
    if (chain.HasMember(node.incarnation)) continue;
    if (HasRoomFor(chain, node.incarnation)) return false;
    has_candidate = true;
  }
  return has_candidate;
}

uint32_t Balancer::CountWithoutRoom() const {
  return static_cast<uint32_t>(std::count_if(
      chains_->begin(), chains_->end(), [this](const Chain& chain) { return LacksRoom(chain); }));
}

// The only server with room may be one that has the shard already. It then takes another shard from
// a server that has not.
bool Balancer::MakeRoomFor(const Chain& wanting, Incarnation to) {
  if (!loads_.at(to).serving || servers_.shunned.contains(to)) return false;
  for (Chain& chain : *chains_) {
    if (!IsAvailable(chain) || chain.HasMember(to) || !HasRoomFor(chain, to)) continue;
    for (const Copy& from : chain.members) {
      if (wanting.HasMember(from.server) || !loads_.at(from.server).serving) continue;
      Count(chain, -1);
      const bool helps = HasRoomFor(wanting, from.server);
      Count(chain, 1);
      if (helps) return TryMove(chain, to, from.server);
    }
  }
  return false;
}

bool Balancer::TryMove(Chain& chain, Incarnation to, std::optional<Incarnation> leaver) {
  if (std::max(loads_.at(to).transfers, loads_.at(chain.members.back().server).transfers) >=
      kMaxTransfers) {
    unfinished_ = true;
    return false;
  }
  Count(chain, -1);
  chain.joiner = CopyOn(to);
  chain.leaver = leaver;
  Count(chain, 1);
  return true;
}

void Balancer::StartMoves() {
  for (Chain& chain : *chains_) {
    if (IsAvailable(chain)) AvoidStuckDisk(chain);
  }
  // Those with the fewest copies first.
  for (size_t copies = 1; copies <= kMaxReplicas; ++copies) {
    for (Chain& chain : *chains_) {
      if (chain.members.size() == copies && IsAvailable(chain)) Repair(chain);
    }
  }
  const auto is_serving = [](const auto& each) {
    return each.second.serving || each.second.copies == 0;
  };
  // A repair that keeps failing goes to one server after another, and the others' copies would
  // chase it.
  const auto is_repairing = [](const Chain& chain) {
    return (chain.joiner && !chain.leaver) || chain.absentee;
  };
  if (unfinished_ || !std::all_of(loads_.begin(), loads_.end(), is_serving) ||
      std::any_of(chains_->begin(), chains_->end(), is_repairing))
    return;
  for (Chain& chain : *chains_) {
    if (IsAvailable(chain)) Spread(chain);
  }
  while (!unfinished_ && EvenOutCopies()) {
  }
  if (std::any_of(chains_->begin(), chains_->end(),
                  [](const Chain& chain) { return chain.moving(); }))
    return;
  for (const Chain& chain : *chains_) {
    const auto makes_room = [&](const Copy& member) { return MakeRoomFor(chain, member.server); };
    if (LacksRoom(chain) && std::ranges::any_of(chain.members, makes_room)) return;
  }
  EvenOutHeads();
}

void Balancer::Repair(Chain& chain) {
  const auto is_leaving = [&](const Copy& copy) { return servers_.leaving.contains(copy.server); };
  const auto leaving = std::find_if(chain.members.begin(), chain.members.end(), is_leaving);
  std::optional<Incarnation> leaver;
  if (leaving != chain.members.end()) leaver = leaving->server;
  if (!leaver && chain.members.size() >= replicas_) return;
  if (const std::optional<Incarnation> to = ChooseServer(chain, leaver)) {
    TryMove(chain, *to, leaver);
  } else if (leaver && servers_.dispensable.contains(*leaver) && !AllAreLeaving(chain)) {
    Count(chain, -1);
    chain.Remove(*leaver);
    Count(chain, 1);
  }
}

void Balancer::Spread(Chain& chain) {
  for (const Copy& member : chain.members) {
    const int neighbours = CountOnHost(chain, member.server, member.server);
    const auto is_roomier = [&](const auto& host) {
      return CountOnHost(chain, host.second, member.server) < neighbours;
    };
    if (neighbours == 0 || std::none_of(one_on_host_.begin(), one_on_host_.end(), is_roomier))
      continue;
    const std::optional<Incarnation> to = ChooseServer(chain, member.server);
    if (!to || CountOnHost(chain, *to, member.server) >= neighbours) continue;
    TryMove(chain, *to, member.server);
    return;
  }
}

// Returns whether it started a move.
bool Balancer::EvenOutCopies() {
  std::vector<Incarnation> by_load;
  for (const Node& node : servers_.serving) by_load.push_back(node.incarnation);
  std::stable_sort(by_load.begin(), by_load.end(), [&](Incarnation a, Incarnation b) {
    return loads_.at(a).copies < loads_.at(b).copies;
  });
  for (const Incarnation to : by_load) {
    if (servers_.shunned.contains(to)) continue;
    for (auto from = by_load.rbegin(); loads_.at(*from).copies > loads_.at(to).copies + 1; ++from) {
      Chain* best = nullptr;
      // Chains that the two fullest servers share come first, which mixes the pairs and so lets
      // heads even out.
      const auto weight = [&](const Chain& chain) {
        int copies = 0;
        for (const Copy& copy : chain.members) copies += loads_.at(copy.server).copies;
        return copies;
      };
      for (Chain& chain : *chains_) {
        const bool fits = chain.HasMember(*from) && !chain.HasMember(to) && IsAvailable(chain) &&
                          HasRoomFor(chain, to) &&
                          CountOnHost(chain, to, *from) <= CountOnHost(chain, *from, *from);
        if (fits && (best == nullptr || weight(chain) > weight(*best))) best = &chain;
      }
      if (best != nullptr) return TryMove(*best, to, *from);
    }
  }
  return false;
}

void Balancer::EvenOutHeads() {
  for (Chain& chain : *chains_) {
    if (!IsAvailable(chain)) continue;
    const auto heads = [&](const Copy& copy) {
      const bool is_stuck = census_->HealthOf(copy.server).cannot_write;
      return is_stuck ? static_cast<int>(chains_->size()) : loads_.at(copy.server).heads;
    };
    const Copy idlest =
        *std::min_element(chain.members.begin(), chain.members.end(),
                          [&](const Copy& a, const Copy& b) { return heads(a) < heads(b); });
    if (heads(chain.members.front()) > heads(idlest) + 1) MoveHead(chain, idlest.server);
  }
}

void Balancer::MoveHead(Chain& chain, Incarnation to) {
  Count(chain, -1);
  chain.next_head = to;
  Count(chain, 1);
}

// Only heads write checkpoints.
void Balancer::AvoidStuckDisk(Chain& chain) {
  const auto writer =
      std::find_if(chain.members.begin(), chain.members.end(),
                   [&](const Copy& copy) { return !census_->HealthOf(copy.server).cannot_write; });
  if (writer != chain.members.begin() && writer != chain.members.end())
    MoveHead(chain, writer->server);
}

}  // namespace gradwell
