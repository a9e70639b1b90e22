#pragma once

#include <memory>
#include <string>

namespace mooring::e2e {

// A CSI driver with its registration service, on a socket in a node's plugins_registry. Its node ID
// is "id-" followed by its name, and it has room for seven volumes. Its topology is NAME/zone=a,
// except that a driver under k8s.io has none, since a node may not set such a label.
class CsiPlugin {
 public:
  // With no `version`, it accepts calls and never answers.
  CsiPlugin(const std::string& root_dir, const std::string& name,
            const std::string& version = "1.0.0");
  // Removes the socket.
  ~CsiPlugin();

  // The outcome that the node last notified it of: "", "registered" or the error.
  std::string verdict() const;

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace mooring::e2e
