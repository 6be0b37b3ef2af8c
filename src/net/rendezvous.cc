#include "net/rendezvous.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "base/random.h"

namespace gradwell {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Calls bind or connect.
bool Attach(decltype(&connect) call, const Descriptor& socket, uint64_t name) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  const char* const end = fmt::format_to(address.sun_path + 1, "gradwell-{:016x}", name);
  const auto size = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

bool IsOwnUser(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

// One byte, with room for one descriptor.
struct Parcel {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

Rendezvous::Rendezvous()
    : name_(UniqueNumber()), listener_(socket(AF_UNIX, SOCK_STREAM | kFlags, 0)) {
  if (!Attach(bind, listener_, name_) || listen(listener_.get(), 1) != 0) name_ = 0;
}

std::unique_ptr<SharedRings> Rendezvous::TakeRings() {
  while (const Descriptor caller{accept4(listener_.get(), nullptr, nullptr, kFlags)}) {
    Parcel parcel;
    if (!IsOwnUser(caller) || recvmsg(caller.get(), &parcel.message, MSG_CMSG_CLOEXEC) != 1)
      continue;
    const cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) continue;
    int memory = -1;
    std::memcpy(&memory, CMSG_DATA(header), sizeof memory);
    return SharedRings::Map(Descriptor(memory), SharedRings::Side::kClient);
  }
  return nullptr;
}

std::unique_ptr<SharedRings> BringRings(uint64_t rendezvous) {
  const Descriptor client(socket(AF_UNIX, SOCK_STREAM | kFlags, 0));
  if (!Attach(connect, client, rendezvous) || !IsOwnUser(client)) return nullptr;
  const Descriptor memory = SharedRings::NewMemory();
  std::unique_ptr<SharedRings> rings = SharedRings::Map(memory, SharedRings::Side::kServer);
  Parcel parcel;
  const cmsghdr header = {
      .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int fd = memory.get();
  std::memcpy(parcel.control.data(), &header, sizeof header);
  std::memcpy(&parcel.control[CMSG_LEN(0)], &fd, sizeof fd);
  if (!rings || sendmsg(client.get(), &parcel.message, MSG_NOSIGNAL) != 1) return nullptr;
  return rings;
}

}  // namespace gradwell
