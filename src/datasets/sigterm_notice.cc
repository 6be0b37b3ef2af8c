#include "datasets/sigterm_notice.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "wire/frame.h"
#include "wire/tasks.pb.h"

namespace gradwell {
namespace {

// A forked child has these too, and must not speak for its parent.
struct Slot {
  std::atomic<pid_t> process = 0;
  std::atomic<int> socket = -1;
};

// Past this many datasets open at once, a SIGTERM counts against their tasks like any other death.
std::array<Slot, 256> slots;
std::array<std::byte, 2 * wire::kAlignment> last_words;

void OnTerminate(int signal) {
  for (const Slot& slot : slots) {
    if (slot.process != getpid()) continue;
    send(slot.socket, last_words.data(), last_words.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  std::signal(signal, SIG_DFL);
  raise(signal);
}

bool InstallHandler() {
  wire::TrainerNote note;
  note.set_leaving(true);
  Buffer frame;
  CopyBytes(wire::EncodeHead(note, 0, frame).first(last_words.size()), last_words.data());
  struct sigaction action {};
  if (sigaction(SIGTERM, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return false;
  action.sa_handler = OnTerminate;
  return sigaction(SIGTERM, &action, nullptr) == 0;
}

}  // namespace

SigtermNotice::SigtermNotice(int socket) {
  [[maybe_unused]] static const bool installed = InstallHandler();
  for (pid_t none = 0; slot_ < slots.size(); ++slot_, none = 0) {
    if (!slots[slot_].process.compare_exchange_strong(none, getpid())) continue;
    slots[slot_].socket = socket;
    return;
  }
}

SigtermNotice::~SigtermNotice() {
  if (slot_ == slots.size()) return;
  slots[slot_].socket = -1;
  slots[slot_].process = 0;
}

}  // namespace gradwell
