#include "kube/informer/list.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/url.h"
#include "kube/wire/list_decoder.h"

namespace mooring::kube {
namespace {

constexpr int kMaxPageSize = 250;
// After a page that took less than this, the next may be twice as long.
constexpr absl::Duration kQuickPage = absl::Seconds(10);
constexpr absl::Duration kMaxPause = absl::Seconds(20);

class Lister {
 public:
  Lister(base::Loop& loop, Client& client, ListOptions options, ListCallbacks callbacks)
      : loop_(loop),
        client_(client),
        options_(std::move(options)),
        callbacks_(std::move(callbacks)) {
    RequestPage();
  }

 private:
  std::string PageQuery() const {
    if (options_.from_cache) return "resourceVersion=0";
    std::string query = absl::StrCat("limit=", page_size_);
    if (!continue_token_.empty()) {
      absl::StrAppend(&query, "&continue=", base::PercentEncode(continue_token_));
    } else if (!version_.empty()) {
      // The first page is being read again, and must be the same as before.
      absl::StrAppend(
          &query, "&resourceVersionMatch=Exact&resourceVersion=", base::PercentEncode(version_));
    }
    return query;
  }

  void RequestPage() {
    page_start_ = loop_.Mono();
    objects_in_page_ = 0;
    decoder_.emplace(options_.json, [this](absl::string_view object) { OnObject(object); });
    Request request = CollectionRequest(options_, PageQuery());
    request.timeout = absl::Hours(24);  // The limit that matters is kMaxPause.
    request_ = client_.Stream(
        std::move(request), [this](absl::string_view bytes) { OnBytes(bytes); },
        [this](const absl::Status& status) { OnPageEnd(status); });
  }

  void OnBytes(absl::string_view bytes) {
    pause_ = loop_.After(client_.AllowForLink(kMaxPause), [this] {
      OnPageEnd(absl::DeadlineExceededError("the server stopped sending the list"));
    });
    if (const absl::Status status = decoder_->Append(bytes); !status.ok()) return Finish(status);
    NoteVersion();
    bytes_ += bytes.size();
    if (callbacks_.progress) callbacks_.progress(bytes_);
  }

  void NoteVersion() {
    if (!version_.empty() || decoder_->resource_version().empty()) return;
    version_ = decoder_->resource_version();
    if (callbacks_.version) callbacks_.version(version_);
  }

  void OnObject(absl::string_view object) {
    NoteVersion();
    ++objects_in_page_;
    if (objects_before_page_ + objects_in_page_ <= objects_delivered_) return;
    ++objects_delivered_;
    if (callbacks_.object) callbacks_.object(object);
  }

  void OnPageEnd(const absl::Status& status) {
    pause_.Reset();
    if (!status.ok() || !decoder_->complete()) {
      const bool can_shrink =
          !options_.from_cache && !version_.empty() && objects_in_page_ > 0 && page_size_ > 1;
      if (!can_shrink)
        return Finish(status.ok() ? absl::UnavailableError("the list was cut short") : status);
      page_size_ = std::max(std::min(objects_in_page_, page_size_) / 2, 1);
      return RequestPage();
    }
    if (version_.empty()) return Finish(absl::DataLossError("a list has no resource version"));
    if (continue_token_.empty() && decoder_->resource_version() != version_)
      return Finish(absl::OutOfRangeError("the list changed while it was read again"));
    const std::string& next = decoder_->continue_token();
    if (next.empty()) return Finish(absl::OkStatus());
    if (next == continue_token_ || options_.from_cache)
      return Finish(absl::DataLossError("the pages of a list do not advance"));
    continue_token_ = next;
    objects_before_page_ += objects_in_page_;
    if (loop_.Mono() - page_start_ < kQuickPage)
      page_size_ = std::min(page_size_ * 2, kMaxPageSize);
    RequestPage();
  }

  void Finish(absl::Status status) {
    request_.Reset();
    pause_.Reset();
    const auto done = callbacks_.done;  // It may destroy this object.
    done(std::move(status));
  }

  base::Loop& loop_;
  Client& client_;
  const ListOptions options_;
  const ListCallbacks callbacks_;
  std::string version_;
  size_t bytes_ = 0;
  // A page that is read again repeats objects, and these counts tell which.
  int objects_delivered_ = 0;
  int objects_before_page_ = 0;

  // These describe the page in progress.
  std::string continue_token_;
  int page_size_ = kMaxPageSize;
  int objects_in_page_ = 0;
  base::MonoTime page_start_;
  std::optional<ListDecoder> decoder_;
  base::Handle pause_;
  base::Handle request_;
};

}  // namespace

base::Handle List(base::Loop& loop, Client& client, ListOptions options, ListCallbacks callbacks) {
  return base::Handle::Own(
      std::make_unique<Lister>(loop, client, std::move(options), std::move(callbacks)));
}

Request CollectionRequest(const ListOptions& options, absl::string_view query) {
  std::string target = absl::StrCat(options.resource.path, "?", query);
  if (!options.field_selector.empty())
    absl::StrAppend(&target, "&fieldSelector=", base::PercentEncode(options.field_selector));
  if (!options.label_selector.empty())
    absl::StrAppend(&target, "&labelSelector=", base::PercentEncode(options.label_selector));
  return {.target = std::move(target),
          .accept = std::string(options.json ? kJson : kProtobuf),
          .for_embedder = options.for_embedder};
}

}  // namespace mooring::kube
