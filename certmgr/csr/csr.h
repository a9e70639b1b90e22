#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/pki/keys.h"
#include "base/pki/x509.h"
#include "proto/csr.pb.h"

namespace mooring::certmgr {

// What a certificate is for.
struct Purpose {
  std::string name;  // The prefix of the names of its files and its CSRs.
  std::string signer;
  std::vector<std::string> usages;
  absl::Duration lifetime;  // Zero leaves it to the signer.
};

Purpose ClientPurpose();
Purpose ServingPurpose();

inline constexpr absl::string_view kNodeUserPrefix = "system:node:";

// The subject of both of a node's certificates.
base::Names NodeNames(absl::string_view node_name);

// Whether `have` has the common name of `want` and all its other names, in any order and case.
bool Covers(const base::Names& have, const base::Names& want);

// "a, b, c": the DNS names, then the IP addresses.
std::string ListAlternativeNames(const base::Names& names);

// All that determines one CSR. The same purpose, names and key always give the same CSR name, which
// is how a restart, or a retry after a lost reply, finds the CSR that it has filed already.
struct CsrTemplate {
  Purpose purpose;
  base::Names names;
  std::shared_ptr<const base::Signer> key;

  std::string Name() const;
  absl::StatusOr<api::Csr> ToCsr() const;
  // Whether a CSR found under Name() asks for just this.
  bool Matches(const api::Csr& csr) const;
  // The pair, if `chain_pem` is what was asked for. Does not look at dates.
  absl::StatusOr<std::shared_ptr<const base::KeyPair>> Accept(absl::string_view chain_pem) const;
};

}  // namespace mooring::certmgr
