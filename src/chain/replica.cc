#include "chain/replica.h"

#include <algorithm>
#include <tuple>

#include "base/broken_rule.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/memory_reserve.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

using wire::Refusal;
using wire::Refused;

[[noreturn]] void PutOff(ShardId shard, const char* why) {
  throw Refused(Refusal::NOT_NOW, why, shard);
}

bool AllAre(wire::Action action, const wire::Section& section) {
  return section.number() == 0 &&
         std::all_of(section.parts().begin(), section.parts().end(),
                     [&](const wire::Part& part) { return part.action() == action; });
}

// The writes that have run of the section, as an update of their own.
void DescribeWrites(const wire::Request& request, const wire::Section& section,
                    const Shard::Progress& progress, Bytes payload, LogEntry& entry) {
  entry.update.set_stream(request.stream());
  entry.update.set_stamp(request.stamp());
  if (request.has_task()) *entry.update.mutable_task() = request.task();
  wire::Section& writes = *entry.update.add_sections();
  writes.set_number(section.number());
  writes.set_from_parameter(section.from_parameter());
  writes.set_from_block(section.from_block());
  for (int i = 0; i < progress.parts + (progress.tables != 0 ? 1 : 0); ++i) {
    const wire::Part& part = section.parts(i);
    if (wire::IsWrite(part.action())) {
      wire::Part& copy = *writes.add_parts() = part;
      if (i == progress.parts) copy.set_tables_run(progress.tables);
      entry.inputs.push_back(payload.first(part.sent_bytes()));
    }
    payload = payload.subspan(wire::Padded(part.sent_bytes()));
  }
}

}  // namespace

Replica::Replica(ShardId id, uint32_t shard_count, Copy self, MemoryPool& pool,
                 const ChainOptions& options, Retired& retired)
    : id_(id),
      shard_count_(shard_count),
      self_(self),
      pool_(&pool),
      options_(&options),
      retired_(&retired),
      downstream_(id, options) {}

void Replica::StartOver(bool held) {
  downstream_.Reset(0);
  if (shard_) retired_->push_back(std::move(shard_));
  if (held) shard_ = std::make_unique<Shard>(id_, shard_count_, *pool_);
  snapshot_ = {};
  loaded_ = false;
  cannot_load_.reset();
  half_applied_.reset();
}

// A member that has no state yet has acknowledged nothing, so it is one of the chain's founders.
// Any other got its state as the joiner.
void Replica::Follow(const Chain& chain) {
  if (chain.epoch <= chain_.epoch) return;
  const bool is_member =
      std::find(chain.members.begin(), chain.members.end(), self_) != chain.members.end();
  const bool held = is_member || chain.joiner == self_ || chain.absentee == self_;
  if (held != is_held() || chain.founded != chain_.founded) {
    StartOver(held);
    head_since_.reset();
  }
  if (chain.deposed > chain_.deposed && !IsBroken(BrokenRule::kWaitOutLease)) {
    answers_from_ = promised_until_;
    is_waiting_out_lease_ = true;
  }
  KeepBacklogFor(chain);
  chain_ = chain;
  cannot_apply_ = false;
  const std::optional<Copy> successor = is_member ? chain.SuccessorOf(self_.server) : std::nullopt;
  downstream_.Follow(chain.epoch, successor, KindOfSuccessor(chain));
  if (!is_member || chain.members.front() != self_) {
    head_since_.reset();
  } else if (!head_since_) {
    head_since_ = chain.epoch;
    if (half_applied_) Record(*std::exchange(half_applied_, std::nullopt));
  }
}

// It may be as large as the shard, since a snapshot would cost that much. Together, a server's
// backlogs take at most half of the memory that is free.
void Replica::KeepBacklogFor(const Chain& next) {
  std::optional<Backlog>& backlog = downstream_.backlog();
  if (!next.absentee || next.lost() || next.members.back() != self_) return backlog.reset();
  if (next.absentee != chain_.absentee) {
    const size_t most = options_->max_log_bytes;
    backlog.emplace(downstream_.stable(), std::min(std::clamp(shard_->bytes(), most / 4, most),
                                                   pool_->free_bytes() / (2 * shard_count_)));
  }
  const bool has_same_head = !chain_.lost() && chain_.members.front() == next.members.front() &&
                             Number(next.epoch) == Number(chain_.epoch) + 1;
  if (backlog && !has_same_head) backlog->NoteNewHead(downstream_.applied());
}

Downstream::Peer Replica::KindOfSuccessor(const Chain& next) const {
  if (!next.joiner || next.SuccessorOf(self_.server) != next.joiner)
    return Downstream::Peer::kMember;
  return next.joiner == next.absentee ? Downstream::Peer::kAbsentee : Downstream::Peer::kJoiner;
}

void Replica::CheckIsHead(const wire::Section& section, const Moment& moment) const {
  if (Epoch{section.epoch()} != chain_.epoch) PutOff(id_, "it knows of another placement");
  if (!head_since_) PutOff(id_, "it is not the shard's head");
  if (chain_.restoring) PutOff(id_, "the cluster is being restored from a checkpoint");
  if (chain_.next_head) PutOff(id_, "it is handing the shard to another head");
  if (moment.now < answers_from_) PutOff(id_, "the shard's last head may still be answering");
  // An update that the chain never gets would cost it a snapshot when it comes back.
  if (moment.was_stalled && downstream_.waits()) PutOff(id_, "it may have been replaced");
}

void Replica::CheckCanLog(const wire::Section& section) const {
  if (downstream_.logs() && section.ByteSizeLong() > wire::kMaxMessageBytes / 2) {
    throw Refused(Refusal::INVALID, "the section is too long to be passed on", id_);
  }
}

bool Replica::HasRoomFor(const wire::Section& section) const {
  return !downstream_.full() || AllAre(wire::PULL, section);
}

// A pull may see an update that is then lost with the head and sent again. Any other
// answer can make a client pass over work or give up, so it waits until an entry has gone down the
// whole chain. That shows that the chain has all that came before, and that this is still its head.
void Replica::Execute(const wire::Request& request, const wire::Section& section,
                      const SharedPayload& owner, Bytes& payload, Answers& answers,
                      const Moment& moment, std::vector<Receipt>& receipts) {
  if (is_held() && AllAre(wire::GET_DIGEST, section))
    return Run(request, section, payload, answers, nullptr);
  CheckIsHead(section, moment);
  const bool only_pulls = AllAre(wire::PULL, section);
  const auto is_ahead = [&](const wire::Round& round) { return shard_->IsBefore(round); };
  const bool opens = std::any_of(request.rounds().begin(), request.rounds().end(), is_ahead) &&
                     !(only_pulls && IsBroken(BrokenRule::kNamedPulls));
  if (!only_pulls || opens) CheckCanLog(section);
  LogEntry entry = {.logged = moment.now};
  const auto log = [&] {
    Record(std::move(entry));
    if (downstream_.waits()) receipts.push_back({id_, head_since_.value(), downstream_.applied()});
  };
  const bool passes_on = section.number() != 0 && downstream_.logs();
  if (passes_on) entry.owner = owner;
  try {
    // A head that is full refuses the update, but a later member would have to leave the chain. So
    // heads run out first.
    const MemoryReserve reserve(chain_.members.size() > 1);
    if (opens) Open(request.rounds(), moment.now);
    Run(request, section, payload, answers, passes_on ? &entry : nullptr);
  } catch (const Refused&) {
    log();
    throw;
  }
  only_pulls ? CoverByReadLease(moment.now, receipts) : log();
  if (IsBroken(BrokenRule::kWaitForChain) && passes_on && downstream_.waits() &&
      !answers.reply().applied())
    receipts.pop_back();
}

// A head that was replaced would miss the updates that the next one acknowledges. Any entry that
// the chain acknowledges renews the lease, so a pull needs one of its own only when updates are
// few, and waits for that only if the lease has run out.
void Replica::CoverByReadLease(Clock::time_point now, std::vector<Receipt>& receipts) {
  if (!downstream_.waits() || IsBroken(BrokenRule::kReadLease)) return;
  if (now - downstream_.last_logged() > options_->read_lease() / 2) Record({.logged = now});
  if (now - downstream_.heard() >= options_->read_lease())
    receipts.push_back({id_, head_since_.value(), downstream_.applied()});
}

void Replica::Run(const wire::Request& request, const wire::Section& section, Bytes& payload,
                  Answers& answers, LogEntry* entry) {
  const Bytes whole = payload;
  Shard::Progress progress;
  try {
    shard_->Execute(request, section, payload, answers, progress);
  } catch (const Refused&) {
    if (entry != nullptr) DescribeWrites(request, section, progress, whole, *entry);
    throw;
  }
  if (entry == nullptr || !downstream_.logs()) return;
  DescribeWrites(request, section, progress, whole, *entry);
  entry->update.mutable_sections(0)->set_ends_update(section.ends_update());
}

// Nobody waits for the entry. If it is lost with this head, the next one still holds the whole
// round, and takes the same step when it is next named.
void Replica::Open(const google::protobuf::RepeatedPtrField<wire::Round>& rounds,
                   Clock::time_point now) {
  for (const wire::Round& round : rounds) {
    if (!shard_->IsBefore(round)) continue;
    shard_->Open(round);
    LogEntry entry = {.logged = now};
    *entry.update.add_rounds() = round;
    Record(std::move(entry));
  }
}

void Replica::Record(LogEntry entry) {
  const std::vector<Eviction> evictions = shard_->TakeEvictions();
  downstream_.logs() ? downstream_.Append(std::move(entry), evictions) : downstream_.Count();
}

Replica::Verdict Replica::Check(const Receipt& receipt) const {
  if (head_since_ != receipt.head_since) return Verdict::kVoid;
  return downstream_.stable() >= receipt.sequence ? Verdict::kStable : Verdict::kWaiting;
}

std::optional<Replica::Receipt> Replica::LogSnapshot(const wire::SnapshotCommand& command,
                                                     Clock::time_point now) {
  if (!head_since_ || chain_.founded != Epoch{command.founded()} || chain_.restoring ||
      chain_.next_head)
    return std::nullopt;
  Open(command.rounds(), now);
  Record({.logged = now});
  return Receipt{id_, head_since_.value(), downstream_.applied()};
}

std::optional<Epoch> Replica::awaited_load() const {
  if (!is_held() || !chain_.restoring || loaded_ || cannot_load_) return std::nullopt;
  return chain_.founded;
}

void Replica::OnLoaded(Epoch founded, std::unique_ptr<Shard> shard) {
  if (awaited_load() == founded) {
    shard_.swap(shard);
    loaded_ = true;
  }
  retired_->push_back(std::move(shard));
}

void Replica::OnCannotLoad(Epoch founded, const std::string& why) {
  if (awaited_load() == founded) cannot_load_ = why;
}

bool Replica::IsFollowing() const {
  if (!is_held() || cannot_apply_) return false;
  if (IsBroken(BrokenRule::kEpochs)) return upstream_.epoch <= chain_.epoch;
  return upstream_.epoch == chain_.epoch && !head_since_;
}

void Replica::OnStep(UpstreamId from, const wire::Step& step, const SharedPayload& owner,
                     Bytes payload, Clock::time_point now) {
  const auto session = std::tuple(Epoch{step.epoch()}, step.session());
  const auto current = std::tie(upstream_.epoch, upstream_.session);
  if (!step.has_update() && !step.has_chunk()) {
    if (session > current) upstream_ = {Epoch{step.epoch()}, step.session(), from};
    return;
  }
  if (session != current || !IsFollowing()) return;
  constexpr double kClockDrift = 1.02;
  promised_until_ = After(now, kClockDrift * options_->read_lease());
  try {
    step.has_chunk() ? TakeChunk(step, payload) : TakeUpdate(step, owner, payload);
  } catch (const wire::ProtocolError&) {
    throw;
  } catch (const std::exception& error) {
    Log(LogLevel::kWarning, "leaving the chain of shard {}: {}", Number(id_), error.what());
    cannot_apply_ = true;
  }
}

void Replica::TakeUpdate(const wire::Step& step, const SharedPayload& owner, Bytes payload) {
  if (step.sequence() <= downstream_.applied()) {
    upstream_.acknowledged.reset();
    return;
  }
  const wire::Request& update = step.update();
  if (step.sequence() != downstream_.applied() + 1 || update.sections_size() > 1 ||
      wire::CheckSizes(update, payload.size()) != 0) {
    throw wire::ProtocolError("an update is malformed, or out of order");
  }
  LogEntry entry = {.owner = owner};
  *entry.update.mutable_rounds() = update.rounds();
  for (const wire::Round& round : update.rounds()) shard_->Open(round);
  try {
    Answers unused;
    for (const wire::Section& section : update.sections())
      Run(update, section, payload, unused, &entry);
  } catch (const Refused& refused) {
    // These follow from the marks alone, so the head has refused it too.
    if (refused.reason() != Refusal::GAP && refused.reason() != Refusal::EXPIRED &&
        refused.reason() != Refusal::STOPPED) {
      half_applied_ = std::move(entry);
      throw;
    }
  }
  half_applied_.reset();
  Record(std::move(entry));
}

void Replica::TakeChunk(const wire::Step& step, Bytes payload) {
  if (chain_.joiner != self_) throw wire::ProtocolError("a snapshot was sent to a member");
  // Those go with their updates, and are acknowledged with them.
  if (step.chunk().kind() != wire::Chunk::EVICTED && upstream_.chunks++ == 0) {
    StartOver(true);
    downstream_.Reset(step.sequence());
  }
  snapshot_.Take(step.chunk(), payload, *shard_);
  shard_->GiveWay(/*may_wait=*/false);
}

void Replica::AddAck(UpstreamId to, wire::Acks& acks) {
  const std::pair progress(downstream_.stable(), upstream_.chunks);
  if (upstream_.connection != to || !IsFollowing() || upstream_.acknowledged == progress) return;
  upstream_.acknowledged = progress;
  wire::Ack& ack = *acks.add_acks();
  ack.set_shard(Number(id_));
  ack.set_epoch(Number(upstream_.epoch));
  ack.set_session(upstream_.session);
  ack.set_applied(downstream_.applied());
  ack.set_stable(progress.first);
  ack.set_chunks(progress.second);
}

void Replica::OnAck(const wire::Ack& ack) {
  if (is_held()) downstream_.OnAck(ack, *shard_);
}

void Replica::Tick(const Moment& moment, Seconds elapsed) {
  downstream_.Tick(elapsed);
  is_waiting_out_lease_ = moment.now < answers_from_;
  // A lease that is merely alive proves nothing: one that was renewed just as the server went deaf
  // outlasts the wait for a successor. So it must have been renewed well into that wait.
  if (downstream_.stalled() < options_->lease / 2) leased_until_before_stall_ = moment.leased_until;
  hears_store_ =
      moment.now < moment.leased_until && moment.leased_until != leased_until_before_stall_;
}

void Replica::AddSize(wire::Heartbeat& heartbeat) const {
  if (chain_.HasMember(self_.server) && !chain_.restoring)
    (*heartbeat.mutable_shard_bytes())[Number(id_)] = shard_->memory_bytes();
}

void Replica::AddFacts(wire::ServerStatus& status) const {
  const auto add = [&](wire::Fact::Kind kind) {
    wire::Fact& fact = *status.add_facts();
    fact.set_kind(kind);
    fact.set_shard(Number(id_));
    fact.set_epoch(Number(chain_.epoch));
    fact.set_server(Number(self_.server));
    return &fact;
  };
  if (chain_.restoring && loaded_) add(wire::Fact::LOADED);
  if (chain_.restoring && cannot_load_) {
    // One reason is enough, and thousands would not fit a frame.
    const bool is_first = std::all_of(status.facts().begin(), status.facts().end(),
                                      [](const wire::Fact& fact) { return fact.why().empty(); });
    add(wire::Fact::CANNOT_LOAD)->set_why(is_first ? *cannot_load_ : "");
  }
  if (chain_.absentee && chain_.members.back() == self_ && !downstream_.can_resume())
    add(wire::Fact::CANNOT_RESUME);
  if (cannot_apply_) add(wire::Fact::CANNOT_APPLY);
  // A new member knows of no lease that is still to run out, and may be made the head at once.
  if (downstream_.joiner_caught_up() && !is_waiting_out_lease_) add(wire::Fact::JOINER_CAUGHT_UP);
  if (head_since_ && chain_.next_head && downstream_.stable() == downstream_.applied())
    add(wire::Fact::DRAINED);
  // A server that hears nobody would blame a healthy copy, and be left as the only one.
  if (!hears_store_) return;
  // A successor that has one of its own gets a little longer, to report that one first.
  const std::optional<Copy>& successor = downstream_.successor();
  const bool may_be_innocent = successor && chain_.SuccessorOf(successor->server);
  if (downstream_.stalled() > options_->lease * (may_be_innocent ? 1.2 : 1))
    add(wire::Fact::SUCCESSOR_STUCK);
}

}  // namespace gradwell
