#include "kube/transport/http2_connection.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"
#include "kube/transport/flow_window.h"
#include "kube/transport/testing/fake_peer.h"
#include "nghttp2/nghttp2.h"

namespace mooring::kube {
namespace {

// A connection to nghttp2's server. Bytes cross only when the test calls RoundTrip.
class Http2Connection : public testing::Test {
 protected:
  Http2Connection() {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        callbacks,
        [](nghttp2_session*, uint8_t, int32_t id, const uint8_t*, size_t size, void* self) {
          static_cast<Http2Connection*>(self)->uploaded[id] += size;
          return 0;
        });
    nghttp2_session_callbacks_set_on_header_callback(
        callbacks, [](nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t name_size,
                      const uint8_t* value, size_t value_size, uint8_t, void* self) {
          if (std::string(name, name + name_size) == ":path")
            static_cast<Http2Connection*>(self)->paths.emplace_back(value, value + value_size);
          return 0;
        });
    nghttp2_session_server_new(&server, callbacks, this);
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry limit{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 2};
    nghttp2_submit_settings(server, NGHTTP2_FLAG_NONE, &limit, 1);
  }
  ~Http2Connection() override { nghttp2_session_del(server); }

  base::Handle Send(std::string body) {
    return connection->Send(
        {.method = "POST", .target = "/", .body = std::move(body)},
        {.headers = [](int, const HttpFields&) {},
         .data = [this](absl::string_view bytes) { downloaded += bytes.size(); },
         .done = [](const absl::Status& status) { ADD_FAILURE() << status; }});
  }

  // Sends a request and abandons it. Returns how many bytes the request took.
  size_t Get(const std::string& target) {
    base::Handle call = connection->Send({.method = "GET", .target = target}, {});
    RoundTrip();
    const size_t size = bytes_sent;
    call.Reset();
    RoundTrip();
    return size;
  }

  void RespondEndlessly(int32_t id) {
    std::string text = ":status200";
    auto* bytes = reinterpret_cast<uint8_t*>(text.data());
    const nghttp2_nv status{bytes, bytes + 7, 7, 3, NGHTTP2_NV_FLAG_NONE};
    const nghttp2_data_provider body{
        .read_callback = [](nghttp2_session*, int32_t, uint8_t*, size_t size, uint32_t*,
                            nghttp2_data_source*, void*) { return static_cast<ssize_t>(size); }};
    nghttp2_submit_response(server, id, &status, 1, &body);
  }

  // Returns how many bytes of body the client received.
  size_t RoundTrip(absl::Duration time = absl::Milliseconds(10)) {
    loop.RunFor(time);
    const std::string input = peer.Take();
    bytes_sent = input.size();
    nghttp2_session_mem_recv(server, reinterpret_cast<const uint8_t*>(input.data()), input.size());
    downloaded = 0;
    const uint8_t* output = nullptr;
    for (ssize_t size = 0; (size = nghttp2_session_mem_send(server, &output)) > 0;) {
      peer.Send(std::string(reinterpret_cast<const char*>(output), size));
    }
    loop.RunReady();
    return downloaded;
  }

  sim::SimLoop loop;
  sim::FakePeer peer;
  std::unique_ptr<Connection> connection = StartHttp2(loop, peer.NewStream(), "api");
  nghttp2_session* server = nullptr;
  std::map<int32_t, size_t> uploaded;
  size_t downloaded = 0;
  size_t bytes_sent = 0;  // By the client, in the last round trip.
  std::vector<std::string> paths;
};

TEST_F(Http2Connection, ItKnowsTheServersLimitOnStreams) {
  RoundTrip();
  base::Handle first = Send("");
  const base::Handle second = Send("");
  EXPECT_FALSE(connection->has_room());
  first.Reset();
  EXPECT_TRUE(connection->has_room());
}

TEST_F(Http2Connection, APathThatIsRepeatedTakesOneByte) {
  const std::string lease = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n";
  Get(lease);
  EXPECT_EQ(Get(lease), 9U + 4);  // The frame's header, and a byte for each of the four fields.
  EXPECT_EQ(paths, std::vector({lease, lease}));
}

TEST_F(Http2Connection, EveryPathArrivesWhateverTheServerAllowsForItsTable) {
  std::vector<std::string> sent;
  for (const uint32_t size : {4096, 0, 100, 65536}) {
    const nghttp2_settings_entry table{NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, size};
    nghttp2_submit_settings(server, NGHTTP2_FLAG_NONE, &table, 1);
    RoundTrip();
    // These fill the table several times, and the longest do not fit it or one frame.
    for (int i = 0; i < 40; ++i) {
      for (const std::string& path : {std::string("/^path"), "/?watch=" + std::to_string(i),
                                      "/" + std::string(i * i * 20, 'x')})
        Get(sent.emplace_back(path));
    }
  }
  EXPECT_EQ(paths, sent);
}

TEST_F(Http2Connection, ASmallRequestOvertakesALargeUpload) {
  const base::Handle large = Send(std::string(250'000, 'x'));
  loop.RunReady();
  const base::Handle small = Send("heartbeat");
  RoundTrip();
  EXPECT_EQ(uploaded[1], FlowWindow::kMinSize);
  EXPECT_EQ(uploaded[3], 9U);
  for (int i = 0; i < 10; ++i) RoundTrip();
  EXPECT_EQ(uploaded[1], 250'000U);
}

TEST_F(Http2Connection, AReplysWindowFollowsTheSpeedOfTheLink) {
  const base::Handle call = Send("");
  RoundTrip();
  RespondEndlessly(1);
  // At 20 kB/s, less than two seconds of data are ever in transit.
  size_t in_transit = FlowWindow::kMinSize;
  for (int i = 0; i < 10; ++i) {
    in_transit = RoundTrip(absl::Seconds(in_transit) / 20'000);
    EXPECT_GT(in_transit, 0U);
    EXPECT_LT(in_transit, 40'000U);
  }
  for (int i = 0; i < 12; ++i) in_transit = RoundTrip();
  EXPECT_GT(in_transit, 500'000U);
}

}  // namespace
}  // namespace mooring::kube
