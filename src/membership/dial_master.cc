#include "membership/dial_master.h"

#include "net/token_proof.h"

namespace gradwell {

FrameStream DialMaster(const Member& master, const Credentials& credentials,
                       wire::TrainerHello hello, Waiter& waiter, const Waiter::Subject& subject) {
  auto [socket, token] = ConnectToDaemon(Address::Parse(master.address), credentials.token,
                                         credentials.tls.get(), waiter, subject);
  FrameStream stream(std::move(socket));
  hello.set_master(master.id);
  hello.set_pass(token.pass());
  stream.Send(hello, waiter, subject);
  return stream;
}

}  // namespace gradwell
