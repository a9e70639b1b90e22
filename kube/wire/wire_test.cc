#include "kube/wire/wire.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/wire/list_decoder.h"
#include "kube/wire/watch_frames.h"
#include "proto/meta.pb.h"

namespace mooring::kube {
namespace {

using Strings = std::vector<std::string>;

std::string ProtobufList(const Strings& items) {
  api::AnyList list;
  list.mutable_metadata()->set_resource_version("7");
  list.mutable_metadata()->set_continue_token("next");
  for (const std::string& item : items) list.add_items(item);
  return Wrap("v1", "NodeList", list.SerializeAsString());
}

TEST(ListDecoder, GivesTheSameObjectsWhereverTheBytesAreCut) {
  const Strings binary = {"first", "", std::string(300, '\x12')};
  const Strings text = {R"({"a":"} ]\"\\","items":[{"b":[1]}]})", "{}"};
  const struct {
    bool json;
    std::string body;
    Strings objects;
  } cases[] = {
      {false, ProtobufList(binary), binary},
      {true,
       R"({"metadata": {"resourceVersion": "7", "continue": "next"}, "items": [ )" + text[0] +
           ",\n {} ]}",
       text},
      {true, R"({"items":[{}],"metadata":{"resourceVersion":"7","continue":"next"}})", {"{}"}},
      {true, R"({"metadata":{"resourceVersion":"7","continue":"next"},"items":null})", {}}};
  for (const auto& [json, body, expected] : cases) {
    for (size_t cut = 0; cut < body.size(); ++cut) {
      Strings objects;
      ListDecoder decoder(json, [&](absl::string_view object) { objects.emplace_back(object); });
      ASSERT_TRUE(decoder.Append(body.substr(0, cut)).ok());
      ASSERT_FALSE(decoder.complete()) << cut;
      ASSERT_TRUE(decoder.Append(body.substr(cut)).ok());
      ASSERT_TRUE(decoder.complete());
      ASSERT_EQ(objects, expected);
      ASSERT_EQ(decoder.resource_version(), "7");
      ASSERT_EQ(decoder.continue_token(), "next");
    }
  }
}

TEST(ListDecoder, RefusesWhatIsNotAList) {
  for (const char* body : {"", "<html>", "[]", "{}", R"({"items":3})", R"({"items":[3]})",
                           R"({"items":[{}])", R"({"items":[]}x)", R"({"items":[]])"}) {
    EXPECT_TRUE(absl::IsDataLoss(DecodeListPage(body, /*json=*/true).status())) << body;
    EXPECT_TRUE(absl::IsDataLoss(DecodeListPage(body, /*json=*/false).status())) << body;
  }
  for (const std::string& list : {std::string("\x12\x05xy"), std::string(30, '\xff')})
    EXPECT_TRUE(absl::IsDataLoss(DecodeListPage(Wrap("v1", "List", list), false).status()));
}

TEST(ListDecoder, RefusesAHugeObjectBeforeItHasArrived) {
  const std::string body = ProtobufList({std::string(ListDecoder::kMaxObjectSize + 1, 'x')});
  ListDecoder decoder(/*json=*/false, [](absl::string_view) {});
  EXPECT_TRUE(absl::IsDataLoss(decoder.Append(body.substr(0, 100))));
}

TEST(WatchFrames, JoinsAndSplitsWhatTheNetworkDelivers) {
  for (const bool json : {false, true}) {
    const std::string body = json ? "ab\nc\n" : std::string("\0\0\0\2ab\0\0\0\1c", 11);
    WatchFrames frames(json);
    Strings got;
    for (const char byte : body) {
      frames.Append({&byte, 1});
      while (const auto frame = frames.Next().value()) got.push_back(*frame);
    }
    EXPECT_EQ(got, (Strings{"ab", "c"}));
  }
  WatchFrames huge(/*json=*/false);
  huge.Append("\x7f\xff\xff\xff");
  EXPECT_TRUE(absl::IsDataLoss(huge.Next().status()));
}

TEST(WatchEvents, AnErrorEventGivesItsStatus) {
  const auto decode = [](const char* frame) { return DecodeWatchEvent(frame, /*json=*/true); };
  const auto bookmark =
      decode(R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"}}})");
  ASSERT_TRUE(bookmark.ok());
  EXPECT_EQ(bookmark->type, WatchEvent::Type::kBookmark);
  EXPECT_EQ(bookmark->resource_version, "9");
  EXPECT_TRUE(absl::IsOutOfRange(decode(R"({"type":"ERROR","object":{"code":410}})").status()));
  EXPECT_TRUE(absl::IsDataLoss(decode(R"({"type":"RENAMED","object":{}})").status()));
}

TEST(Errors, TheCodeSaysWhatToDoNext) {
  using enum absl::StatusCode;
  const struct {
    int status;
    const char* body;
    absl::StatusCode code;
  } cases[] = {
      {401, "", kUnauthenticated},
      {403, "", kPermissionDenied},
      {404, "", kNotFound},
      {409, R"({"reason":"AlreadyExists"})", kAlreadyExists},
      {409, R"({"reason":"Conflict"})", kAborted},
      {410, "", kOutOfRange},
      {422, "", kInvalidArgument},
      {429, "", kResourceExhausted},
      {503, "<html>", kInternal},
      {504, R"({"details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}})", kOutOfRange}};
  for (const auto& [status, body, code] : cases) {
    EXPECT_EQ(ErrorFromReply(status, body).code(), code) << status << body;
    EXPECT_EQ(ReplyStatus(ErrorFromReply(status, body)), status);
  }
  EXPECT_EQ(ReplyStatus(absl::UnavailableError("no reply")), 0);
}

TEST(Errors, TheServersTextIsEscapedAndAnErrorPageIsShortened) {
  EXPECT_EQ(ErrorFromReply(403, R"({"message":"no\n\u001b[2J"})").message(), R"(no\n\x1b[2J)");
  EXPECT_EQ(ErrorFromReply(502, " bad\ngateway\n").message(), R"(HTTP 502: bad\ngateway)");
  EXPECT_LT(ErrorFromReply(502, std::string(10'000, 'x')).message().size(), 300);
}

}  // namespace
}  // namespace mooring::kube
