#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "base/event/handle.h"
#include "kube/client/client.h"

namespace mooring::sim {

// A client that records its requests, and lets the test answer each of them.
class ScriptedClient : public kube::Client {
 public:
  struct Sent {
    // Both do nothing once the request has ended or been cancelled.
    void Data(absl::string_view bytes) {
      if (open) on_data(bytes);
    }
    void End(absl::Status status = absl::OkStatus()) {
      if (!open) return;
      open = false;
      on_end(std::move(status));
    }

    kube::Request request;
    std::function<void(absl::string_view)> on_data;
    std::function<void(absl::Status)> on_end;
    bool open = true;
  };

  // Returns the oldest open request whose target contains `text`, or null.
  Sent* Find(absl::string_view text) const {
    for (const auto& one : sent) {
      if (one->open && absl::StrContains(one->request.target, text)) return one.get();
    }
    return nullptr;
  }

  base::Handle Stream(kube::Request request, std::function<void(absl::string_view)> data,
                      std::function<void(absl::Status)> done) override {
    sent.push_back(
        std::make_shared<Sent>(Sent{std::move(request), std::move(data), std::move(done)}));
    return base::Handle([one = sent.back()] { one->open = false; });
  }
  base::Handle Call(kube::Request request,
                    std::function<void(absl::StatusOr<std::string>)> done) override {
    const auto body = std::make_shared<std::string>();
    return Stream(
        std::move(request), [body](absl::string_view bytes) { *body += std::string(bytes); },
        [body, done = std::move(done)](const absl::Status& status) {
          done(status.ok() ? absl::StatusOr<std::string>(*body) : status);
        });
  }

  void SetCluster(kube::Cluster /*cluster*/) override {}
  void SetCredential(kube::Credential /*credential*/) override {}
  base::Handle ProveCredential(kube::Credential /*credential*/, kube::Request /*probe*/,
                               std::function<void(absl::Status)> /*done*/) override {
    return {};
  }
  base::Handle OnRecovered(std::function<void()> /*callback*/) override { return {}; }
  base::Handle OnAnswer(std::function<void(int)> /*callback*/) override { return {}; }
  base::Handle OnClusterChanged(std::function<void()> /*callback*/) override { return {}; }
  base::SharedString ca_pem() const override { return {}; }
  std::string endpoint() const override { return ""; }
  const Counts& counts() const override { return counts_; }

  std::vector<std::shared_ptr<Sent>> sent;

 private:
  Counts counts_;
};

}  // namespace mooring::sim
