#include "master/placer.h"

#include <algorithm>

namespace gradwell {
namespace {

bool IsListed(const Census& census, Incarnation server) {
  return census.leaving.contains(server) ||
         std::any_of(census.serving.begin(), census.serving.end(),
                     [&](const Node& node) { return node.incarnation == server; });
}

// Whether every server that is wanted has come, and has either answered or had a lease to do so.
bool HaveAllCome(const Census& census) {
  const auto has_come = [&](const Node& node) {
    const Incarnation server = node.incarnation;
    return !census.dead.contains(server) && !census.leaving.contains(server) &&
           (census.HealthOf(server).has_answered || census.IsUnreachable(server));
  };
  return std::count_if(census.serving.begin(), census.serving.end(), has_come) >=
         census.desired_servers;
}

std::vector<Node> NodesOf(const std::vector<Chain>& chains, const Placement& current,
                          const Census& census) {
  std::map<Incarnation, Node> known;
  for (const std::vector<Node>* list : {&current.nodes, &census.serving}) {
    for (const Node& node : *list) known.emplace(node.incarnation, node);
  }
  std::vector<Node> nodes;
  for (const auto& entry : known) {
    const auto uses = [&](const Chain& chain) { return chain.Uses(entry.first); };
    if (std::any_of(chains.begin(), chains.end(), uses)) nodes.push_back(entry.second);
  }
  return nodes;
}

bool AllHaveLoaded(const std::vector<Chain>& chains, const Census& census) {
  std::set<std::pair<uint32_t, Incarnation>> loaded;
  for (const wire::Fact& fact : census.facts) {
    if (fact.kind() == wire::Fact::LOADED && fact.shard() < chains.size() &&
        Epoch{fact.epoch()} >= chains[fact.shard()].founded) {
      loaded.emplace(fact.shard(), Incarnation{fact.server()});
    }
  }
  for (uint32_t shard = 0; shard < chains.size(); ++shard) {
    const auto has_loaded = [&](const Copy& copy) { return loaded.contains({shard, copy.server}); };
    const std::vector<Copy>& members = chains[shard].members;
    if (members.empty() || !std::all_of(members.begin(), members.end(), has_loaded)) return false;
  }
  return true;
}

void AdmitJoiner(Chain& chain) {
  chain.members.push_back(std::exchange(chain.joiner, std::nullopt).value());
  chain.absentee.reset();
  // A head hands over before it leaves, so that the next need not wait for its read lease.
  if (chain.leaver == chain.members.front().server) {
    chain.next_head = chain.members[1].server;
  } else if (chain.leaver) {
    chain.Remove(*chain.leaver);
  }
}

void RaiseEpochs(const std::vector<Chain>& before, std::vector<Chain>& chains) {
  for (size_t shard = 0; shard < chains.size(); ++shard) {
    if (chains[shard] == before[shard]) continue;
    chains[shard].epoch = Epoch{Number(before[shard].epoch) + 1};
  }
}

}  // namespace

std::optional<Placement> Placer::Next(const Placement& current, const Census& census,
                                      Clock::time_point now) {
  UpdateTimers(current, census, now);
  std::vector<Chain> before = current.chains;
  before.resize(census.shards);
  std::vector<Chain> chains = before;
  for (Chain& chain : chains) {
    RemoveFailed(chain, census, now);
    RemoveSuspects(chain, census);
    RecallAbsentee(chain, census);
  }
  // A fact holds only for the very chain that it was told of.
  for (const wire::Fact& fact : census.facts) {
    if (fact.shard() >= chains.size()) continue;
    Chain& chain = chains[fact.shard()];
    if (Epoch{fact.epoch()} == chain.epoch && chain == before[fact.shard()])
      TakeFact(fact, chain, census, now);
  }

  Placement next = {.generation = current.generation, .origin = current.origin};
  Balancer::Servers servers = ServersOf(current, census, now);
  if (census.generation > current.generation) {
    std::erase_if(servers.serving,
                  [&](const Node& node) { return census.HealthOf(node.incarnation).cannot_read; });
    if (MayRestore(chains, servers.serving.size(), census, now)) {
      next = {.generation = census.generation, .origin = census.origin};
      for (Chain& chain : chains)
        chain = {.epoch = chain.epoch, .restoring = !census.origin.empty()};
      servers.shunned.clear();
      Balancer(chains, std::move(servers), census).FoundLostChains();
    }
  } else if (current.restoring()) {
    const bool restoring = !AllHaveLoaded(chains, census);
    for (Chain& chain : chains) chain.restoring = restoring;
  } else {
    next.chains_without_room = Balance(chains, std::move(servers), census, now);
  }
  if (chains == before && next.chains_without_room == current.chains_without_room)
    return std::nullopt;
  RaiseEpochs(before, chains);
  next.nodes = NodesOf(chains, current, census);
  next.chains = std::move(chains);
  return next;
}

uint32_t Placer::Balance(std::vector<Chain>& chains, Balancer::Servers servers,
                         const Census& census, Clock::time_point now) {
  Balancer balancer(chains, std::move(servers), census);
  if (!census.used && HaveAllCome(census)) balancer.FoundLostChains();
  for (const Incarnation server : balancer.FreeMemory()) Shun(server, now);
  balancer.StartMoves();
  return balancer.CountWithoutRoom();
}

Balancer::Servers Placer::ServersOf(const Placement& current, const Census& census,
                                    Clock::time_point now) const {
  Balancer::Servers servers = {.known = current.nodes, .leaving = census.leaving};
  for (const Node& node : census.serving) {
    if (census.dead.contains(node.incarnation) || census.leaving.contains(node.incarnation) ||
        !census.HealthOf(node.incarnation).has_answered || census.IsUnreachable(node.incarnation))
      continue;
    servers.serving.push_back(node);
    const auto shunned = shunned_.find(node.incarnation);
    if ((shunned != shunned_.end() && now < shunned->second.until) ||
        census.HealthOf(node.incarnation).is_suspect)
      servers.shunned.insert(node.incarnation);
  }
  // By then a spare would have come, and a copy that was already gone would have been missed.
  for (const auto& [server, since] : leaving_since_) {
    if (census.steady && now - since > 1.2 * census.lease) servers.dispensable.insert(server);
  }
  return servers;
}

// The first server of a cluster that is starting could not hold it all. After a loss, those that
// are left go on alone if no replacement comes soon.
bool Placer::MayRestore(const std::vector<Chain>& chains, size_t servers, const Census& census,
                        Clock::time_point now) {
  if (restore_wanted_since_.first != census.generation)
    restore_wanted_since_ = {census.generation, now};
  const bool has_survivors =
      std::any_of(chains.begin(), chains.end(), [](const Chain& chain) { return !chain.lost(); });
  return servers > 0 && (HaveAllCome(census) ||
                         (has_survivors && now - restore_wanted_since_.second > 2 * census.lease));
}

void Placer::UpdateTimers(const Placement& current, const Census& census, Clock::time_point now) {
  std::map<Incarnation, Clock::time_point> silent;
  for (const Node& node : current.nodes) {
    if (!census.steady || IsListed(census, node.incarnation)) continue;
    silent[node.incarnation] = silent_since_.try_emplace(node.incarnation, now).first->second;
  }
  silent_since_ = std::move(silent);
  std::erase_if(leaving_since_,
                [&](const auto& each) { return !census.leaving.contains(each.first); });
  for (const Incarnation server : census.leaving) leaving_since_.try_emplace(server, now);
  std::erase_if(shunned_, [&](const auto& each) {
    return now > After(each.second.until, options_.lost_after);
  });
}

void Placer::RemoveFailed(Chain& chain, const Census& census, Clock::time_point now) const {
  const auto is_dead = [&](const Copy& copy) { return census.dead.contains(copy.server); };
  const auto is_silent = [&](const Copy& copy) { return silent_since_.contains(copy.server); };
  const auto remove_if = [&](const auto& condition) {
    for (const Copy& copy : std::vector(chain.members)) {
      if (condition(copy)) chain.Remove(copy.server);
    }
  };
  // A firewall can refuse for a live server, so the last copies must have lost their leases too.
  const bool all_dead = std::all_of(chain.members.begin(), chain.members.end(), is_dead);
  const Epoch deposed = chain.deposed;
  remove_if([&](const Copy& copy) {
    return is_dead(copy) && !(all_dead && IsListed(census, copy.server));
  });
  chain.deposed = deposed;  // A dead head answers no reads.
  const auto is_unreachable = [&](const Copy& copy) { return census.IsUnreachable(copy.server); };
  const auto is_failing = [&](const Copy& copy) {
    return is_unreachable(copy) ||
           (is_silent(copy) && now - silent_since_.at(copy.server) >= options_.time_for_proof);
  };
  const auto is_well = [&](const Copy& copy) {
    return !is_silent(copy) && census.IsResponsive(copy.server);
  };
  const auto is_gone = [&](const Copy& copy) { return IsGoneForGood(copy.server, census, now); };
  // Such a chain holds nothing that another could not be given again.
  if (chain.restoring || !census.used) {
    remove_if([&](const Copy& copy) {
      return is_unreachable(copy) || (chain.restoring && census.HealthOf(copy.server).cannot_read);
    });
  }
  // While all are failing, any of them may be the one that comes back.
  const std::vector<Copy>& members = chain.members;
  const bool all_failing = std::all_of(members.begin(), members.end(), is_failing);
  if (std::any_of(members.begin(), members.end(), is_well) ||
      std::all_of(members.begin(), members.end(), is_gone))
    remove_if(is_failing);

  if (chain.joiner &&
      (all_dead || all_failing || is_dead(*chain.joiner) || is_failing(*chain.joiner) ||
       census.leaving.contains(chain.joiner->server))) {
    chain.Remove(chain.joiner->server);
  }
}

// That is done only on the word of a member that answers at once, so a master that is itself slow
// removes nobody.
void Placer::RemoveSuspects(Chain& chain, const Census& census) const {
  const auto is_prompt = [&](const Copy& copy) { return IsPrompt(copy.server, census); };
  if (chain.restoring || std::ranges::none_of(chain.members, is_prompt)) return;
  if (chain.joiner && census.HealthOf(chain.joiner->server).is_suspect)
    chain.Remove(chain.joiner->server);
  for (const Copy& copy : std::vector(chain.members)) {
    if (!census.HealthOf(copy.server).is_suspect) continue;
    chain.Remove(copy.server);
    // While a head hands over in order to leave, its chain has a copy to spare.
    if (!chain.absentee && !chain.joiner && chain.members.size() < census.replicas)
      chain.absentee = copy;
  }
}

void Placer::RecallAbsentee(Chain& chain, const Census& census) const {
  if (!chain.absentee) return;
  const Incarnation server = chain.absentee->server;
  if (std::ranges::count(census.serving, server, &Node::incarnation) == 0 ||
      census.dead.contains(server) || census.IsUnreachable(server)) {
    chain.Remove(server);
  } else if (IsPrompt(server, census) && std::ranges::all_of(chain.members, [&](const Copy& copy) {
               return IsPrompt(copy.server, census);
             })) {
    chain.joiner = chain.absentee;
  }
}

bool Placer::IsPrompt(Incarnation server, const Census& census) const {
  return census.HealthOf(server).is_prompt && census.IsResponsive(server) &&
         !silent_since_.contains(server) && !census.dead.contains(server);
}

// A master that reaches no server at all cannot tell whose fault that is.
bool Placer::IsGoneForGood(Incarnation server, const Census& census, Clock::time_point now) const {
  const auto silent = silent_since_.find(server);
  if (silent != silent_since_.end()) return now - silent->second > options_.lost_after;
  return census.IsUnreachable(server) && census.HealthOf(server).silence > options_.lost_after &&
         !census.IsCutOff();
}

void Placer::TakeFact(const wire::Fact& fact, Chain& chain, const Census& census,
                      Clock::time_point now) {
  const Incarnation from{fact.server()};
  const std::optional<Copy> successor = chain.SuccessorOf(from);
  if (fact.kind() == wire::Fact::JOINER_CAUGHT_UP && successor && successor == chain.joiner &&
      IsListed(census, successor->server) && census.IsResponsive(successor->server)) {
    AdmitJoiner(chain);
    shunned_.erase(successor->server);
  } else if (fact.kind() == wire::Fact::DRAINED && chain.next_head) {
    const Incarnation head = *std::exchange(chain.next_head, std::nullopt);
    std::stable_partition(chain.members.begin(), chain.members.end(),
                          [&](const Copy& copy) { return copy.server == head; });
    if (chain.leaver) chain.Remove(*chain.leaver);
  } else if (fact.kind() == wire::Fact::CANNOT_RESUME && chain.absentee) {
    chain.Remove(chain.absentee->server);
  } else if (fact.kind() == wire::Fact::SUCCESSOR_STUCK && successor && census.steady &&
             IsListed(census, from) && census.IsResponsive(from)) {
    const bool is_joiner = successor == chain.joiner;
    // One that does not answer the master either is removed for that.
    if (!is_joiner && !census.IsResponsive(successor->server)) return;
    const Incarnation culprit =
        is_joiner ? successor->server : Judge(from, successor->server, census.lease, now);
    if (is_joiner || culprit == from) Shun(culprit, now);
    chain.Remove(culprit);
  } else if (fact.kind() == wire::Fact::CANNOT_APPLY && chain.Uses(from) &&
             chain.members.front().server != from) {
    Shun(from, now);
    chain.Remove(from);
  }
}

// A server that reaches no other would have one healthy successor after another removed, as fast as
// repairs bring them back.
Incarnation Placer::Judge(Incarnation accuser, Incarnation accused, Seconds lease,
                          Clock::time_point now) {
  std::erase_if(accusations_, [&](const auto& each) { return now - each.second.time > 3 * lease; });
  const Accusation& first =
      accusations_.try_emplace(accuser, Accusation{accused, now}).first->second;
  return first.accused == accused ? accused : accuser;
}

void Placer::Shun(Incarnation server, Clock::time_point now) {
  Shunning& shunning = shunned_[server];
  if (now < shunning.until) return;
  shunning.length =
      std::clamp(2 * shunning.length, options_.first_shunning, 64 * options_.first_shunning);
  shunning.until = After(now, shunning.length);
}

}  // namespace gradwell
