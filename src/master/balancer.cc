#include "master/balancer.h"

#include <algorithm>
#include <tuple>

namespace gradwell {
namespace {

constexpr int kMaxTransfers = 4;

}  // namespace

Balancer::Balancer(std::vector<Chain>& chains, Servers servers, uint32_t replicas)
    : chains_(&chains), servers_(std::move(servers)), replicas_(replicas) {
  for (const std::vector<Node>* list : {&servers_.known, &servers_.serving}) {
    for (const Node& node : *list) {
      loads_[node.incarnation] = {.lane_copies = std::vector<int>(node.lanes),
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
  std::erase_if(copies, [&](const Copy& copy) { return copy.server == chain.leaver; });
  for (const Copy& copy : copies) {
    loads_.at(copy.server).copies += sign;
    loads_.at(copy.server).lane_copies.at(copy.lane) += sign;
  }
  if (!copies.empty()) loads_.at(chain.next_head.value_or(copies.front().server)).heads += sign;
}

// While a member is unaccounted for, it is not known what the chain needs.
bool Balancer::IsAvailable(const Chain& chain) const {
  return !chain.lost() && !chain.moving() &&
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
    return std::tuple(servers_.shunned.contains(server), CountOnHost(chain, server, leaver),
                      load.copies, load.transfers, chain.lost() ? load.heads : -load.heads);
  };
  const bool is_desperate = !chain.lost() && AllAreLeaving(chain);
  std::optional<Incarnation> best;
  for (const Node& node : servers_.serving) {
    if (chain.HasMember(node.incarnation) ||
        (servers_.shunned.contains(node.incarnation) && !is_desperate))
      continue;
    if (!best || cost(node.incarnation) < cost(*best)) best = node.incarnation;
  }
  return best;
}

Copy Balancer::CopyOn(Incarnation server) const {
  const std::vector<int>& lanes = loads_.at(server).lane_copies;
  return {server,
          static_cast<uint32_t>(std::min_element(lanes.begin(), lanes.end()) - lanes.begin())};
}

void Balancer::FoundLostChains() {
  for (Chain& chain : *chains_) {
    if (!chain.lost()) continue;
    chain.founded = Epoch{Number(chain.epoch) + 1};
    while (chain.members.size() < replicas_) {
      const std::optional<Incarnation> server = ChooseServer(chain, std::nullopt);
      if (!server) break;
      Count(chain, -1);
      chain.members.push_back(CopyOn(*server));
      Count(chain, 1);
    }
    Count(chain, -1);
    std::stable_sort(chain.members.begin(), chain.members.end(), [&](const Copy& a, const Copy& b) {
      return loads_.at(a.server).heads < loads_.at(b.server).heads;
    });
    Count(chain, 1);
  }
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
  // Those with the fewest copies first.
  for (size_t copies = 1; copies <= kMaxReplicas; ++copies) {
    for (Chain& chain : *chains_) {
      if (chain.members.size() == copies && IsAvailable(chain)) Repair(chain);
    }
  }
  const auto is_serving = [](const auto& each) {
    return each.second.serving || each.second.copies == 0;
  };
  if (unfinished_ || !std::all_of(loads_.begin(), loads_.end(), is_serving)) return;
  for (Chain& chain : *chains_) {
    if (IsAvailable(chain)) Spread(chain);
  }
  while (!unfinished_ && EvenOutCopies()) {
  }
  if (std::none_of(chains_->begin(), chains_->end(),
                   [](const Chain& chain) { return chain.moving(); }))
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
    chain.members.erase(leaving);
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
    const auto heads = [&](const Copy& copy) { return loads_.at(copy.server).heads; };
    const Copy idlest =
        *std::min_element(chain.members.begin(), chain.members.end(),
                          [&](const Copy& a, const Copy& b) { return heads(a) < heads(b); });
    if (heads(chain.members.front()) <= heads(idlest) + 1) continue;
    Count(chain, -1);
    chain.next_head = idlest.server;
    Count(chain, 1);
  }
}

}  // namespace gradwell
