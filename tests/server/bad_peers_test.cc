#include <gtest/gtest.h>

#include <array>

#include "base/random.h"
#include "net/frame_stream.h"
#include "server/server.h"
#include "support/expect_error.h"
#include "support/test_cluster.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;

// A connection on which the test chooses every byte.
class RawPeer {
 public:
  explicit RawPeer(const Address& address) : stream_(Socket::Connect(address, waiter_, subject_)) {}

  void Greet() {
    wire::Hello hello;
    hello.set_server_count(1);
    stream_.Send(hello, waiter_, subject_);
    wire::Welcome welcome;
    stream_.Receive(welcome, waiter_, subject_);
  }

  void SendBytes(Bytes bytes) {
    wire::Pieces pieces;
    pieces.Add(bytes);
    while (!stream_.socket().Send(pieces)) waiter_.Poll(stream_.socket().fd(), POLLOUT, subject_);
  }

  void SendFrame(const wire::Message& message, size_t payload_bytes) {
    Buffer head;
    SendBytes(wire::EncodeHead(message, payload_bytes, head));
    SendBytes(std::vector<std::byte>(payload_bytes));
  }

  // Throws Disconnected if the server closes the connection instead.
  wire::Reply ReceiveReply() {
    wire::Reply reply;
    while (!stream_.ReceiveMessage(reply)) waiter_.Poll(stream_.socket().fd(), POLLIN, subject_);
    Buffer payload;
    wire::Pieces pieces;
    pieces.AddDestination(payload.Resize(stream_.payload_bytes()));
    while (!stream_.ReceivePayload(pieces)) waiter_.Poll(stream_.socket().fd(), POLLIN, subject_);
    return reply;
  }

 private:
  Waiter waiter_ = PatientWaiter();
  Waiter::Subject subject_ = [] { return "the server"; };
  FrameStream stream_;
};

class BadPeersTest : public testing::Test {
 protected:
  void TearDown() override {
    bystander_.Push(Floats{-1});
    EXPECT_EQ(bystander_.Pull(), Floats{1}) << "other connections must go on as before";
  }

  TestCluster cluster_{1, {"--threads=1", "--shards=1", "--log-level=error"}};
  Client client_ = cluster_.Connect();
  Tensor bystander_ = client_.OpenTensor("bystander", Floats{0}, SGD{.lr = 1.0});
};

TEST_F(BadPeersTest, AMalformedOrOversizedFrameClosesOnlyItsConnection) {
  constexpr uint32_t kMagic = 0x57445247;
  constexpr uint32_t kVersion = wire::kProtocolVersion;
  using Words = std::array<uint32_t, 32>;  // A header, and room for a short message.
  const std::vector<Words> frames = {
      {0x20544547, 0x5448202f},           // HTTP.
      {kMagic, kVersion + 1, 0, 0},       // A later version.
      {kMagic, kVersion, 0xffffffff, 0},  // An oversized message.
      {kMagic, kVersion, 0, 0xffffffc0},  // An oversized payload.
      {kMagic, kVersion, 0, 7},           // No padding.
      {kMagic, kVersion, 4, 0},           // Zeros are no message.
  };
  for (const Words& frame : frames) {
    for (const bool greeted : {false, true}) {
      RawPeer peer(cluster_.server_address(0));
      if (greeted) peer.Greet();
      peer.SendBytes(std::as_bytes(std::span(frame)));
      EXPECT_THROW(peer.ReceiveReply(), Disconnected);
    }
  }
}

TEST_F(BadPeersTest, PartsThatLieAboutTheirSizesCloseTheConnection) {
  for (const bool asks_too_much : {false, true}) {
    wire::Request request;
    wire::Part& part = *request.add_sections()->add_parts();
    asks_too_much ? part.set_reply_bytes(UINT32_MAX) : part.set_sent_bytes(4096);
    RawPeer peer(cluster_.server_address(0));
    peer.Greet();
    peer.SendFrame(request, 0);
    EXPECT_THROW(peer.ReceiveReply(), Disconnected);
  }
}

TEST_F(BadPeersTest, AFrameThatStopsHalfwayHoldsUpNobody) {
  RawPeer peer(cluster_.server_address(0));
  peer.Greet();
  Buffer head;
  peer.SendBytes(wire::EncodeHead(wire::Request(), kMiB, head));
  EXPECT_EQ(bystander_.Pull(), Floats{0});
}

TEST_F(BadPeersTest, RandomPartsAreServedOrRefused) {
  client_.OpenTensor("tensor", Floats(16), Adam{});
  client_.OpenTable("table", 16, Adam{});
  RawPeer peer(cluster_.server_address(0));
  peer.Greet();
  Random random(1);
  const auto pick = [&](std::initializer_list<uint32_t> values) {
    return values.begin()[random.Below(values.size())];
  };
  std::array<int, 2> outcomes{};
  for (int i = 0; i < 5000; ++i) {
    wire::Request request;
    request.set_stream(random.Next());
    wire::Section& section = *request.add_sections();
    section.set_shard(pick({0, 0, 0, 0, 1, UINT32_MAX}));
    section.set_epoch(pick({1, 1, 1, 1, 2}));
    section.set_number(pick({0, 1, 1, 1, 2}));
    wire::Part& part = *section.add_parts();
    part.set_action(static_cast<wire::Action>(
        pick({0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 99})));
    part.set_parameter(Number(KeyOf(std::array{"tensor", "table", "neither"}[random.Below(3)])));
    part.set_block(pick({0, 0, 1, UINT32_MAX}));
    part.set_rows(pick({0, 1, 2, 1U << 29, UINT32_MAX}));
    part.set_sent_bytes(pick({0, 3, 64, 128, 192}));
    part.set_reply_bytes(pick({0, 8, 64, 128, sizeof(wire::IdPage)}));
    peer.SendFrame(request, wire::Padded(part.sent_bytes()));
    ++outcomes[peer.ReceiveReply().has_refusal() ? 1 : 0];
  }
  EXPECT_GT(outcomes[0], 100);
  EXPECT_GT(outcomes[1], 100);
}

TEST(ServerLimitsTest, ASilentPeerIsDropped) {
  Listener listener({"127.0.0.1", 0});
  const Server server(listener, {.handshake_timeout = std::chrono::milliseconds(20)});
  EXPECT_THROW(RawPeer(listener.address()).ReceiveReply(), Disconnected);
}

TEST(ServerLimitsTest, AClientPastTheConnectionLimitWaitsForRoom) {
  Listener listener({"127.0.0.1", 0});
  const Server server(listener, {.threads = 2, .max_connections = 1});
  std::optional<RawPeer> occupant(std::in_place, listener.address());
  occupant->Greet();
  Client::Connect("static://" + listener.address().ToString(),
                  {.timeout = kPatience, .check_interrupt = [&] { occupant.reset(); }});
  EXPECT_FALSE(occupant.has_value());
}

}  // namespace
}  // namespace gradwell
