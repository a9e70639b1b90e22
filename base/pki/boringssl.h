#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "openssl/base.h"
#include "openssl/mem.h"

#ifndef OPENSSL_IS_BORINGSSL
#error \
    "Mooring needs BoringSSL, and these headers are another library's: see //tools/deps:boringssl"
#endif

// What the files that call BoringSSL share.
namespace mooring::base {

inline const uint8_t* Bytes(absl::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

inline absl::string_view Text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// The DER that an i2d function gives, or "" if it fails.
template <typename Encode, typename T>
std::string ToDer(Encode encode, T* object) {
  uint8_t* der = nullptr;
  const int size = encode(object, &der);
  const bssl::UniquePtr<uint8_t> owner(der);
  return size > 0 ? std::string(Text(der, size)) : "";
}

// The object that a d2i function gives, or null unless it takes all of `der`.
template <typename T, typename Size>
bssl::UniquePtr<T> FromDer(T* (*decode)(T**, const uint8_t**, Size), absl::string_view der) {
  const uint8_t* next = Bytes(der);
  bssl::UniquePtr<T> object(decode(nullptr, &next, static_cast<Size>(der.size())));
  if (next != Bytes(der) + der.size()) return nullptr;
  return object;
}

}  // namespace mooring::base
