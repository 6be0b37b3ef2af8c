// Electing one trainer to do something for all. Each election is an object, so that a caller with
// no callback to give, such as a Python `with` block, can hold it open.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "client/catalogue.h"
#include "client/core.h"

namespace gradwell {

// What is behind Client::Initialize(). While it is open and won, the parameters that its thread
// creates belong to the group. Destroying it unfinished discards them.
class Initialization {
 public:
  // Waits until this trainer is elected, or another has finished.
  Initialization(std::shared_ptr<ClientCore> core, bool selected, std::string_view group);
  Initialization(const Initialization&) = delete;
  Initialization& operator=(const Initialization&) = delete;
  ~Initialization();

  bool won() const { return turn_ != nullptr; }
  // For the winner, on the same thread. Throws Superseded if another has been elected since.
  void Finish();

 private:
  const std::shared_ptr<ClientCore> core_;
  const std::string group_;
  const std::thread::id thread_ = std::this_thread::get_id();
  std::shared_ptr<Turn> turn_;
};

// What is behind Client::Once(). Destroying it unfinished lets another trainer win.
class SoleAction {
 public:
  // Waits until this trainer is elected, or another has finished.
  SoleAction(std::shared_ptr<ClientCore> core, std::string_view name);
  SoleAction(const SoleAction&) = delete;
  SoleAction& operator=(const SoleAction&) = delete;
  ~SoleAction();

  bool won() const { return claim_.has_value(); }
  // For the winner.
  void Finish();

 private:
  const std::shared_ptr<ClientCore> core_;
  const std::string job_;
  const std::optional<Claim> claim_;
};

}  // namespace gradwell
