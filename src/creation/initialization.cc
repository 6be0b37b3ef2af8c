#include "creation/initialization.h"

#include "base/fail.h"
#include "base/log.h"
#include "calls/find.h"

namespace gradwell {

Initialization::Initialization(std::shared_ptr<Catalogue> catalogue, bool selected,
                               std::string_view group)
    : catalogue_(std::move(catalogue)), group_(group) {
  if (group.empty() || group.size() > kMaxNameBytes) {
    Fail("a group's name takes 1 to {} bytes, not {}", kMaxNameBytes, group.size());
  }
  if (catalogue_->current_turn() != nullptr) {
    Fail("cannot initialise {} inside another group: it would wait for itself", Quoted(group));
  }
  Call call(catalogue_->connection());
  if (!selected) WaitUntilInitialized(catalogue_->connection(), call, group);
  while (selected && !turn_ && !IsDone(call, done_keys::Group(group))) {
    try {
      auto turn = std::make_shared<Turn>(catalogue_->connection(), call);
      if (!IsDone(call, done_keys::Group(group))) turn_ = std::move(turn);
    } catch (const Superseded& error) {
      Log(LogLevel::kDebug, "standing again: {}", error.what());
    }
  }
  if (turn_) {
    catalogue_->set_turn(thread_, turn_);
  } else {
    NoteInLedger();
  }
}

void Initialization::NoteInLedger() const {
  catalogue_->connection().ledger().NoteDone(done_keys::Group(group_),
                                             "the initialisation of " + Quoted(group_));
}

Initialization::~Initialization() {
  if (turn_ && !catalogue_->connection().forked()) catalogue_->set_turn(thread_, nullptr);
}

void Initialization::Finish() {
  if (thread_ != std::this_thread::get_id()) {
    Fail("the initialisation of {} must end on the thread that began it", Quoted(group_));
  }
  Call call(catalogue_->connection());
  turn_->AddDoneKeys(std::array{done_keys::Group(group_)});
  turn_->Finish(call);
  NoteInLedger();
}

}  // namespace gradwell
