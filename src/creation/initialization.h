#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "creation/catalogue.h"

namespace gradwell {

// What is behind Client::Initialize(). While it is open and won, the parameters that its thread
// creates belong to the group. Destroying it unfinished discards them. It is an object, so that a
// caller with no callback to give, such as a Python `with` block, can hold it open.
class Initialization {
 public:
  // Waits until this trainer is elected, or another has finished.
  Initialization(std::shared_ptr<Catalogue> catalogue, bool selected, std::string_view group);
  Initialization(const Initialization&) = delete;
  Initialization& operator=(const Initialization&) = delete;
  ~Initialization();

  bool won() const { return turn_ != nullptr; }
  // For the winner, on the same thread. Throws Superseded if another has been elected since.
  void Finish();

 private:
  void NoteInLedger() const;

  const std::shared_ptr<Catalogue> catalogue_;
  const std::string group_;
  const std::thread::id thread_ = std::this_thread::get_id();
  std::shared_ptr<Turn> turn_;
};

}  // namespace gradwell
