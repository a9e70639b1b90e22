#include <string>

#include "base/http/http_request.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

RequestParser::Result Parse(std::string input) { return RequestParser().Consume(input); }

TEST(RequestParser, DecodesARequestThatArrivesByteByByte) {
  RequestParser parser;
  std::string input;
  RequestParser::Result result;
  for (const char byte : std::string("POST /a%20b?c=1&c=x+y&flag HTTP/1.1\r\nX-Name: Value\r\n"
                                     "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n")) {
    ASSERT_FALSE(result.done);
    input += byte;
    result = parser.Consume(input);
  }
  ASSERT_TRUE(result.done);
  EXPECT_EQ(result.request.path, "/a b");
  EXPECT_EQ(result.request.query, (HttpFields{{"c", "1"}, {"c", "x y"}, {"flag", ""}}));
  EXPECT_EQ(result.request.Header("x-name"), "Value");
  EXPECT_EQ(result.request.body, "hi");
}

TEST(RequestParser, LeavesAPipelinedRequestInTheInput) {
  std::string input = "GET /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.1\r\n\r\n";
  EXPECT_EQ(RequestParser().Consume(input).request.path, "/1");
  EXPECT_EQ(input, "GET /2 HTTP/1.1\r\n\r\n");
}

TEST(RequestParser, OnlyHttp11KeepsTheConnection) {
  EXPECT_TRUE(Parse("GET / HTTP/1.1\r\n\r\n").keep_alive);
  EXPECT_FALSE(Parse("GET / HTTP/1.1\r\nConnection: close\r\n\r\n").keep_alive);
  EXPECT_FALSE(Parse("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").keep_alive);
}

TEST(RequestParser, RefusesWhatIsMalformedAmbiguousOrTooLarge) {
  const struct {
    const char* situation;
    std::string input;
    int status;
  } cases[] = {
      {"not HTTP", "\x16\x03\x01\r\n\r\n", 400},
      {"a dot segment", "GET /pods/../exec HTTP/1.1\r\n\r\n", 400},
      {"an escaped dot segment", "GET /pods/%2e%2E/exec HTTP/1.1\r\n\r\n", 400},
      {"an escaped newline", "GET /a%0Ab HTTP/1.1\r\n\r\n", 400},
      {"a cut escape", "GET /a?b=%4 HTTP/1.1\r\n\r\n", 400},
      {"a whole URL", "GET http://a/ HTTP/1.1\r\n\r\n", 400},
      {"two lengths", "POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400},
      {"a length and chunks",
       "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
      {"a large body", "POST / HTTP/1.1\r\nContent-Length: 262145\r\n\r\n", 413},
      {"an endless header", "GET / HTTP/1.1\r\nA: " + std::string(kMaxHeaderBytes, 'a'), 431},
  };
  for (const auto& one : cases) EXPECT_EQ(Parse(one.input).refusal, one.status) << one.situation;
}

TEST(RequestParser, TinyFieldsCountForTheMemoryThatTheyTake) {
  std::string target = "/?";
  for (int i = 0; i < 1000; ++i) target += "a&";
  EXPECT_GT(MemoryUsed(Parse("GET " + target + " HTTP/1.1\r\n\r\n").request),
            1000 * sizeof(HttpFields::value_type));
}

}  // namespace
}  // namespace mooring::base
