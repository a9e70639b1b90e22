#include "base/keys/pin_file.h"

#include <sys/stat.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/pki/keys.h"

namespace mooring::base {
namespace {

// Differs after the file has been written or touched.
std::string VersionOf(const std::string& path) {
  struct stat info{};
  stat(path.c_str(), &info);
  return absl::StrCat(path, " ", info.st_ino, " ", info.st_mtim.tv_sec, ".", info.st_mtim.tv_nsec,
                      "\n");
}

}  // namespace

PinFile::PinFile(std::string path, std::shared_ptr<Files> files, std::string record)
    : path_(std::move(path)), files_(std::move(files)), record_(std::move(record)) {}

absl::StatusOr<std::string> PinFile::Read() {
  if (path_.empty()) return absl::UnavailableError("the token needs a PIN; add pin-source");
  last_version_ = VersionOf(path_);
  const absl::StatusOr<std::string> text = files_->Read(path_);
  if (!text.ok()) return absl::UnavailableError(text.status().message());
  const absl::string_view content = absl::StripPrefix(*text, "\xef\xbb\xbf");
  const std::string pin(content.substr(0, content.find_first_of("\r\n")));
  if (pin.empty()) return absl::UnavailableError(path_ + " has no PIN on its first line");
  last_hash_ = Sha256(pin);
  if (refused_hashes_.contains(last_hash_) ||
      (!record_.empty() && files_->Read(record_).value_or("") == last_version_)) {
    return Refusal();
  }
  return pin;
}

absl::Status PinFile::MarkRefused() {
  refused_hashes_.insert(last_hash_);
  // Without the record, the token's own count of tries is still heeded.
  if (!record_.empty()) ReplaceFile(*files_, record_, last_version_, 0600).IgnoreError();
  return Refusal();
}

absl::Status PinFile::Refusal() const {
  return absl::UnavailableError(absl::StrCat(
      "the token has refused the PIN in ", path_,
      ", which is not tried again; correct the file, or if it is right, touch it and restart"));
}

}  // namespace mooring::base
