#include "kubelet/grpc/grpc_socket.h"

#include <fcntl.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/fs/testing/temp_directory.h"
#include "base/thread/watched.h"
#include "base/util/descriptor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kubelet/grpc/testing/fake_grpc_server.h"
#include "proto/csi.pb.h"

namespace mooring::kubelet {
namespace {

using Message = csi::RegistrationStatus;
using testing::HasSubstr;

FakeGrpcServer::Answer Serve(const std::string& method, const std::string& request) {
  if (method == "Echo") return request;
  if (method == "Refuse") return absl::NotFoundError("100% gone\n\xC3\xA9");
  if (method == "Nonsense") return std::string("\xFF\xFF");
  if (method == "Huge") return std::string(size_t{17} << 20U, 'x');
  return std::nullopt;
}

class GrpcSocketTest : public testing::Test {
 protected:
  ~GrpcSocketTest() override {
    loop_->Run([this] { socket_.reset(); });
  }

  absl::StatusOr<std::string> Call(const std::string& method, const std::string& text = "",
                                   absl::Duration timeout = absl::Minutes(1)) {
    Message request;
    request.set_error(text);
    base::Watched<std::optional<absl::StatusOr<Message>>> result;
    base::Handle call;
    loop_->Run([&] {
      call = socket_->Call<Message>("/test.Service/" + method, request, timeout,
                                    [&](const auto& reply) { result.Set(reply); });
    });
    const absl::StatusOr<Message> reply =
        result.Await([](const auto& set) { return set.has_value(); }, absl::Minutes(2)).value();
    loop_->Run([&] { call.Reset(); });
    if (!reply.ok()) return reply.status();
    return reply->error();
  }

  const base::TempDirectory directory_;
  const base::Descriptor opened_{open(directory_.path().c_str(), O_PATH | O_CLOEXEC)};
  // The server needs a path that fits in a socket's address.
  const std::string short_path_ = absl::StrCat("/proc/self/fd/", opened_.get(), "/s");
  std::optional<FakeGrpcServer> server_{std::in_place, short_path_, Serve};
  const std::unique_ptr<base::RealLoop> loop_ = base::RealLoop::Start().value();
  std::optional<GrpcSocket> socket_{std::in_place, *loop_, "unix://" + directory_.path() + "/s"};
};

TEST_F(GrpcSocketTest, CarriesEmptySmallAndLargeMessages) {
  for (const size_t size : {0, 1, 300, 70'000, 3'000'000}) {
    const absl::StatusOr<std::string> reply = Call("Echo", std::string(size, 'x'));
    ASSERT_TRUE(reply.ok()) << reply.status();
    EXPECT_EQ(reply->size(), size);
  }
}

TEST_F(GrpcSocketTest, AFailureHasACodeAndNamesTheCallAndTheNextCallWorks) {
  const struct {
    const char* method;
    absl::StatusCode code;
    const char* message;
    absl::Duration timeout = absl::Minutes(1);
  } cases[] = {
      {"Refuse", absl::StatusCode::kNotFound, "NOT_FOUND 100% gone\n\xC3\xA9"},
      {"Nonsense", absl::StatusCode::kDataLoss, "cannot be decoded"},
      {"Huge", absl::StatusCode::kResourceExhausted, "larger than 16 MiB"},
      {"Hang", absl::StatusCode::kDeadlineExceeded, "no answer in 100ms", absl::Milliseconds(100)},
  };
  for (const auto& [method, code, message, timeout] : cases) {
    const absl::Status status = Call(method, "", timeout).status();
    EXPECT_EQ(status.code(), code) << status;
    EXPECT_THAT(status.ToString(),
                HasSubstr(absl::StrCat(method, " on ", directory_.path(), "/s")));
    EXPECT_THAT(std::string(status.message()), HasSubstr(message));
    EXPECT_EQ(Call("Echo", "next").value_or(""), "next");
  }
}

TEST_F(GrpcSocketTest, ConnectsAgainAfterTheServerRestarts) {
  ASSERT_TRUE(Call("Echo").ok());
  server_.reset();
  EXPECT_TRUE(absl::IsUnavailable(Call("Echo").status()));
  server_.emplace(short_path_, Serve);
  EXPECT_TRUE(Call("Echo").ok());
}

}  // namespace
}  // namespace mooring::kubelet
