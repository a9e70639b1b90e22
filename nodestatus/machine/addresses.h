#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "base/net/ip.h"
#include "mooring/facts.h"
#include "nodestatus/machine/host.h"

namespace mooring::nodestatus {

struct AddressQuery {
  std::string node_name;
  std::vector<base::IpAddress> node_ips;
  bool external_cloud_provider = false;
  std::vector<base::IpAddress> resolved;  // What the node's name resolves to.
  std::string look_up_problem;            // Why `resolved` is empty, for the error message.

  // Whether FindAddresses would use `resolved`.
  bool needs_look_up() const;
};

// Returns the node's InternalIPs and its Hostname, chosen as the kubelet does. Blocks.
//
// The addresses of --node-ip are used if there are any. Otherwise there is one InternalIP, the
// first of: the node's name if that is an IP address; an address of this machine to which the name
// resolves; an address on the interface of a default route.
absl::StatusOr<std::vector<Address>> FindAddresses(Host& host, const AddressQuery& query);

// Host::LookUp, followed by any further addresses that /etc/hosts gives the name. The kubelet uses
// every line of that file, but glibc only the first unless /etc/host.conf has "multi on". Blocks.
absl::StatusOr<std::vector<base::IpAddress>> LookUpName(base::Files& files, Host& host,
                                                        const std::string& name);

// Follows the resolver's answers for the node's name. It keeps the last answer while the resolver
// is unavailable. An answer that only reorders the last one must come three times in a row, so that
// round-robin DNS does not change the node's address at every look-up.
class ResolvedName {
 public:
  void Update(const absl::StatusOr<std::vector<base::IpAddress>>& answer);
  const std::vector<base::IpAddress>& addresses() const { return addresses_; }

 private:
  std::vector<base::IpAddress> addresses_;
  std::vector<base::IpAddress> latest_answer_;
  int repeats_ = 0;
};

}  // namespace mooring::nodestatus
