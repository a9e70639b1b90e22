#include "kubelet/grpc/grpc_session.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::kubelet {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Frame types and flags from RFC 9113.
enum Type : char { kData = 0, kHeaders = 1, kReset = 3, kSettings = 4, kWindowUpdate = 8 };
constexpr char kEndStream = 1;
constexpr char kEndHeaders = 4;

std::string BigEndian(size_t number, int bytes = 4) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

std::string Frame(Type type, char flags, uint32_t stream, const std::string& payload) {
  return BigEndian(payload.size(), 3) + static_cast<char>(type) + flags + BigEndian(stream) +
         payload;
}

std::string Message(const std::string& bytes) { return '\0' + BigEndian(bytes.size()) + bytes; }

// A call to "/S/M". Its headers are :method POST, :scheme http and that :path, in HPACK.
std::string Call(uint32_t stream, const std::string& body, char flags = kEndStream) {
  return Frame(kHeaders, kEndHeaders, stream, "\x83\x86\x04\x04/S/M") +
         Frame(kData, flags, stream, body);
}

class GrpcSessionTest : public testing::Test {
 protected:
  GrpcSessionTest() { Feed("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(kSettings, 0, 0, "")); }

  void Feed(const std::string& bytes) { ASSERT_EQ(session_->Receive(bytes), absl::OkStatus()); }

  // Returns the body bytes that the session has to send, and counts the calls that it ends.
  std::string Drain() {
    std::string body;
    for (absl::string_view frame; !(frame = session_->NextOutput().value()).empty();) {
      if (frame[3] == kData) absl::StrAppend(&body, frame.substr(9));
      if (frame[3] == kHeaders && (frame[4] & kEndStream) != 0) ++ended_;
      if (frame[3] == kWindowUpdate && frame[8] != 0) ++stream_window_updates_;
    }
    return body;
  }

  std::vector<std::string> requests_;
  GrpcCall* call_ = nullptr;  // Null again once the handle has been destroyed.
  int ended_ = 0;
  int stream_window_updates_ = 0;
  std::unique_ptr<GrpcSession> session_ = GrpcSession::Start(
      [this](const std::string& method, const std::string& request, GrpcCall& call) {
        requests_.push_back(method + " " + request);
        call_ = &call;
        return base::Handle([this] { call_ = nullptr; });
      },
      [] {});
};

TEST_F(GrpcSessionTest, ARequestThatArrivesByteByByteIsHandledOnce) {
  for (const char byte : Call(1, Message("ping"))) Feed({byte});
  ASSERT_THAT(requests_, ElementsAre("/S/M ping"));
  call_->Send(absl::Cord("pong"));
  call_->Finish(absl::OkStatus());
  call_->Send(absl::Cord("too late"));
  EXPECT_EQ(Drain(), Message("pong"));
  EXPECT_EQ(ended_, 1);
  EXPECT_EQ(call_, nullptr);
  EXPECT_FALSE(session_->has_calls());
}

TEST_F(GrpcSessionTest, AClientThatStopsReadingGetsTheRestOfOneMessageAndThenTheLatest) {
  Feed(Call(1, Message("")));
  const std::string large(100'000, 'x');
  call_->Send(absl::Cord(large));
  std::string body = Drain();
  EXPECT_EQ(body.size(), 65'535U) << "HTTP/2's first window";
  for (const char* message : {"second", "third", "latest"}) {
    call_->Send(absl::Cord(message));
    EXPECT_EQ(Drain(), "");
  }
  for (const uint32_t stream : {0, 1}) Feed(Frame(kWindowUpdate, 0, stream, BigEndian(1 << 20)));
  body += Drain();
  EXPECT_TRUE(body == Message(large) + Message("latest"));
}

TEST_F(GrpcSessionTest, ACancelledCallAndAClosedConnectionEndTheirWork) {
  Feed(Call(1, Message("")));
  Feed(Frame(kReset, 0, 1, BigEndian(8)));
  EXPECT_EQ(call_, nullptr);
  Feed(Call(3, Message("")));
  ASSERT_NE(call_, nullptr);
  session_.reset();
  EXPECT_EQ(call_, nullptr);
}

TEST_F(GrpcSessionTest, ABadRequestEndsItsOwnCallAndNoOther) {
  Feed(Call(1, ""));
  Feed(Call(3, Message("cut short").substr(0, 8)));
  Feed(Call(5, '\0' + BigEndian(GrpcSession::kMaxRequestBytes + 1), /*flags=*/0));
  Feed(Call(7, '\1' + BigEndian(8) + "not gzip"));
  Feed(Call(9, Message("good")));
  EXPECT_EQ(Drain(), "");
  EXPECT_EQ(ended_, 4);
  EXPECT_THAT(requests_, ElementsAre("/S/M good"));
}

TEST_F(GrpcSessionTest, UnfinishedRequestsHoldAtMostAMebibyte) {
  const std::string start = Message(std::string(60'000, 'x')).substr(0, 16'384);
  for (uint32_t i = 0; i < 70; ++i) {
    Feed(Call(2 * i + 1, start, /*flags=*/0));
    Drain();
  }
  EXPECT_EQ(ended_, 70 - 64);
  EXPECT_THAT(requests_, IsEmpty());
}

TEST_F(GrpcSessionTest, AStreamingClientGetsNoMoreWindowUntilItsMessagesAreTaken) {
  const std::string piece(16'000, 'x');
  Feed(Call(1, Message("first"), /*flags=*/0));
  for (int i = 0; i < 4; ++i) Feed(Frame(kData, 0, 1, Message(piece)));
  Drain();
  EXPECT_EQ(stream_window_updates_, 0);

  std::vector<std::optional<std::string>> received;
  const auto receive = [&] {
    call_->Receive(
        [&](std::optional<std::string> message) { received.push_back(std::move(message)); });
    Drain();
  };
  for (int i = 0; i < 5; ++i) receive();
  EXPECT_EQ(stream_window_updates_, 1);
  Feed(Frame(kData, kEndStream, 1, ""));
  Drain();
  EXPECT_THAT(received, ElementsAre(piece, piece, piece, piece, std::nullopt));
}

TEST(GrpcSession, AClientThatSpeaksHttp1IsDropped) {
  EXPECT_FALSE(GrpcSession::Start(nullptr, [] {})->Receive("GET / HTTP/1.1\r\n\r\n").ok());
}

}  // namespace
}  // namespace mooring::kubelet
