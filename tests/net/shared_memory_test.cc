#include <gtest/gtest.h>

#include <future>

#include "base/random.h"
#include "net/rendezvous.h"
#include "net/socket_poll.h"
#include "support/test_cluster.h"
#include "wire/frame.h"

namespace gradwell {
namespace {

class SharedMemoryTest : public testing::Test {
 protected:
  SharedMemoryTest() {
    Listener listener({"127.0.0.1", 0});
    Waiter waiter = PatientWaiter();
    client_ = Socket::Connect(listener.address(), waiter, Subject);
    while (!(server_ = listener.Accept())) waiter.Poll(listener.fd(), POLLIN, Subject);
    Rendezvous rendezvous;
    server_->Share(BringRings(rendezvous.name()));
    client_->Share(rendezvous.TakeRings());
  }

  static std::string Subject() { return "the other side"; }

  // In pieces of any size.
  static void Move(Socket& socket, short event, MutableBytes bytes, uint64_t seed) {
    Random random(seed);
    Waiter waiter = PatientWaiter();
    SocketPoll poll;
    poll.Reset(1);
    poll.Watch(0, &socket, event);
    for (wire::Pieces pieces; !bytes.empty();) {
      const size_t size =
          std::min<size_t>(bytes.size(), 1 + random.Below(size_t{2} << random.Below(21)));
      pieces.Add(bytes.first(size));
      bytes = bytes.subspan(size);
      while (!(event == POLLIN ? socket.Receive(pieces) : socket.Send(pieces)))
        poll.Wait(waiter, Subject);
    }
  }

  std::optional<Socket> client_;
  std::optional<Socket> server_;
};

TEST_F(SharedMemoryTest, BytesArriveInOrderHoweverTheyAreCut) {
  ASSERT_NE(client_->rings(), nullptr);
  std::vector<uint64_t> sent(4'000'000);
  std::vector<uint64_t> received(sent.size());
  for (size_t i = 0; i < sent.size(); ++i) sent[i] = Mix64(i);
  auto sender = std::async(std::launch::async, [&] {
    Move(*client_, POLLOUT, std::as_writable_bytes(std::span(sent)), 1);
  });
  Move(*server_, POLLIN, std::as_writable_bytes(std::span(received)), 2);
  sender.get();
  EXPECT_TRUE(received == sent);
}

TEST_F(SharedMemoryTest, ASleeperIsWokenByBytesAndByRoom) {
  std::vector<std::byte> bytes(2 * kMiB);
  wire::Pieces pieces;
  pieces.Add(bytes);
  Waiter waiter = PatientWaiter();
  server_->rings()->Await(POLLIN);
  EXPECT_FALSE(client_->Send(pieces));
  waiter.Poll(server_->fd(), POLLIN, Subject);

  client_->rings()->Await(POLLOUT);
  EXPECT_EQ(client_->rings()->Ready(POLLOUT), 0);
  EXPECT_EQ(server_->ReceiveSome(std::span(bytes).first(10)), 10U);
  waiter.Poll(client_->fd(), POLLIN, Subject);
  EXPECT_EQ(client_->rings()->Ready(POLLOUT), POLLOUT);
}

TEST_F(SharedMemoryTest, APeerThatGoesEndsAWaitInEitherDirection) {
  std::vector<std::byte> bytes(2 * kMiB);
  server_.reset();
  EXPECT_THROW(Move(*client_, POLLOUT, bytes, 1), Disconnected);
  EXPECT_THROW(Move(*client_, POLLIN, bytes, 1), Disconnected);
}

TEST(SharedRingsTest, APeerCanNeitherShrinkTheMemoryNorLeadAReaderOutOfIt) {
  const Descriptor memory = SharedRings::NewMemory();
  const auto rings = SharedRings::Map(memory, SharedRings::Side::kServer);
  EXPECT_NE(ftruncate(memory.get(), 0), 0);
  const std::string nonsense(static_cast<size_t>(lseek(memory.get(), 0, SEEK_END)), '\x7f');
  ASSERT_EQ(pwrite(memory.get(), nonsense.data(), nonsense.size(), 0), std::ssize(nonsense));
  uint64_t word = 0;
  wire::Pieces pieces;
  pieces.Add(BytesOf(word));
  EXPECT_THROW(rings->Read(pieces), wire::ProtocolError);
  EXPECT_THROW(rings->Write(pieces), wire::ProtocolError);
}

TEST(RendezvousTest, AClientThatIsElsewhereGetsNoMemory) {
  const uint64_t closed = Rendezvous().name();
  EXPECT_EQ(BringRings(closed), nullptr);
  EXPECT_EQ(Rendezvous().TakeRings(), nullptr);
}

}  // namespace
}  // namespace gradwell
