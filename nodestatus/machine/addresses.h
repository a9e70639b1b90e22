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
  std::vector<Address> previous;  // The last good answer, which outlasts a name server's outage.
};

// The node's InternalIPs and its Hostname, chosen as the kubelet does. Blocks.
absl::StatusOr<std::vector<Address>> FindAddresses(base::Files& files, Host& host,
                                                   const AddressQuery& query);

}  // namespace mooring::nodestatus
