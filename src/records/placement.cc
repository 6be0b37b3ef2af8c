#include "records/placement.h"

#include <algorithm>

#include "gradwell/error.h"
#include "wire/chain.pb.h"

namespace gradwell {
namespace {

void EncodeCopy(const Copy& copy, wire::Placement::Copy& out) {
  out.set_server(Number(copy.server));
  out.set_reactor(copy.reactor);
}

Copy DecodeCopy(const wire::Placement::Copy& in, const Placement& placement) {
  const Node* node = placement.Find(Incarnation{in.server()});
  if (node == nullptr || in.reactor() >= node->reactors)
    throw Error("the placement names an unknown reactor");
  return {node->incarnation, in.reactor()};
}

std::optional<Incarnation> IfSet(uint64_t server) {
  return server == 0 ? std::nullopt : std::optional(Incarnation{server});
}

}  // namespace

bool Chain::HasMember(Incarnation server) const {
  return std::any_of(members.begin(), members.end(),
                     [&](const Copy& copy) { return copy.server == server; });
}

std::optional<Copy> Chain::SuccessorOf(Incarnation server) const {
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i].server == server) return i + 1 < members.size() ? members[i + 1] : joiner;
  }
  return std::nullopt;
}

void Chain::Remove(Incarnation server) {
  if (!lost() && members.front().server == server) deposed = Epoch{Number(epoch) + 1};
  std::erase_if(members, [&](const Copy& copy) { return copy.server == server; });
  if (joiner && (joiner->server == server || lost())) joiner.reset();
  if (absentee && (absentee->server == server || lost())) absentee.reset();
  leaver.reset();
  next_head.reset();
}

const Node* Placement::Find(Incarnation server) const {
  const auto found = std::find_if(nodes.begin(), nodes.end(),
                                  [&](const Node& node) { return node.incarnation == server; });
  return found == nodes.end() ? nullptr : &*found;
}

std::optional<ShardId> Placement::FirstLost() const {
  for (uint32_t shard = 0; shard < chains.size(); ++shard) {
    if (chains[shard].lost()) return ShardId{shard};
  }
  return std::nullopt;
}

std::string Placement::Encode() const {
  wire::Placement out;
  out.set_generation(Number(generation));
  out.set_origin(origin);
  out.set_chains_without_room(chains_without_room);
  for (const Node& node : nodes) {
    wire::Placement::Node& added = *out.add_nodes();
    added.set_incarnation(Number(node.incarnation));
    added.set_address(node.address);
    added.set_host(node.host);
    added.set_reactors(node.reactors);
  }
  for (const Chain& chain : chains) {
    wire::Placement::Chain& added = *out.add_chains();
    added.set_epoch(Number(chain.epoch));
    added.set_founded(Number(chain.founded));
    added.set_restoring(chain.restoring);
    for (const Copy& member : chain.members) EncodeCopy(member, *added.add_members());
    if (chain.joiner) EncodeCopy(*chain.joiner, *added.mutable_joiner());
    if (chain.absentee) EncodeCopy(*chain.absentee, *added.mutable_absentee());
    added.set_deposed(Number(chain.deposed));
    added.set_leaver(Number(chain.leaver.value_or(Incarnation{})));
    added.set_next_head(Number(chain.next_head.value_or(Incarnation{})));
  }
  return out.SerializeAsString();
}

Placement Placement::Decode(const std::string& bytes) {
  wire::Placement in;
  if (!in.ParseFromString(bytes)) throw Error("the placement in the store is damaged");
  Placement placement = {.generation = Generation{in.generation()},
                         .origin = in.origin(),
                         .chains_without_room = in.chains_without_room()};
  for (const wire::Placement::Node& node : in.nodes()) {
    placement.nodes.push_back(
        {Incarnation{node.incarnation()}, node.address(), node.host(), node.reactors()});
  }
  for (const wire::Placement::Chain& stored : in.chains()) {
    Chain chain = {.epoch = Epoch{stored.epoch()},
                   .founded = Epoch{stored.founded()},
                   .leaver = IfSet(stored.leaver()),
                   .next_head = IfSet(stored.next_head()),
                   .deposed = Epoch{stored.deposed()},
                   .restoring = stored.restoring()};
    for (const wire::Placement::Copy& member : stored.members())
      chain.members.push_back(DecodeCopy(member, placement));
    if (stored.has_joiner()) chain.joiner = DecodeCopy(stored.joiner(), placement);
    if (stored.has_absentee())
      chain.absentee = {Incarnation{stored.absentee().server()}, stored.absentee().reactor()};
    placement.chains.push_back(std::move(chain));
  }
  return placement;
}

}  // namespace gradwell
