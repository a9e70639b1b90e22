#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "openssl/asn1.h"
#include "openssl/base.h"
#include "openssl/mem.h"

#ifndef OPENSSL_IS_BORINGSSL
#error \
    "Mooring needs BoringSSL, and these headers are another library's: see //tools/deps:boringssl"
#endif

// Conversions for the files that call BoringSSL.
namespace mooring::base {

inline const uint8_t* Bytes(absl::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

inline absl::string_view Text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

inline std::string RawText(const ASN1_STRING* text) {
  return std::string(Text(ASN1_STRING_get0_data(text), ASN1_STRING_length(text)));
}

inline absl::StatusOr<absl::Time> ReadTime(const ASN1_TIME* time) {
  const bssl::UniquePtr<ASN1_TIME> epoch(ASN1_TIME_set(nullptr, 0));
  int days = 0;
  int seconds = 0;
  if (ASN1_TIME_diff(&days, &seconds, epoch.get(), time) != 1)
    return absl::InvalidArgumentError("a date is damaged");
  return absl::UnixEpoch() + days * absl::Hours(24) + absl::Seconds(seconds);
}

// Encodes with an i2d function. Returns "" if that fails.
template <typename Encode, typename T>
std::string ToDer(Encode encode, T* object) {
  uint8_t* der = nullptr;
  const int size = encode(object, &der);
  const bssl::UniquePtr<uint8_t> owner(der);
  return size > 0 ? std::string(Text(der, size)) : "";
}

// Decodes with a d2i function. Returns null if that fails or leaves bytes over.
template <typename T, typename Size>
bssl::UniquePtr<T> FromDer(T* (*decode)(T**, const uint8_t**, Size), absl::string_view der) {
  const uint8_t* next = Bytes(der);
  bssl::UniquePtr<T> object(decode(nullptr, &next, static_cast<Size>(der.size())));
  if (next != Bytes(der) + der.size()) return nullptr;
  return object;
}

}  // namespace mooring::base
