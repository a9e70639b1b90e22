#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

// The parity suite makes the stock kubelet the judge of Mooring. For each case in a table it builds
// the same machine twice, starts the kubelet on one and then Mooring on the other with the same
// files and flags, and compares what happens.
namespace mooring::e2e::parity {

class Machine;

// What was observed of one program, by name. "result" is one of the four results below. The fields
// of the Node have names such as "status.capacity.cpu" and "metadata.labels.rack", and those of the
// CSINode start with "csinode.". A list is one fact.
using Facts = std::map<std::string, std::string>;

// The Node becomes Ready.
inline constexpr char kJoins[] = "joins";
// The program keeps running, logs why it cannot join, and creates no Node.
inline constexpr char kStaysOut[] = "stays out";
// The program exits with a status other than 0.
inline constexpr char kRefusesToStart[] = "refuses to start";
// The program exits with status 0.
inline constexpr char kExits[] = "exits";

// The value of a fact that was not observed.
inline constexpr char kAbsent[] = "(absent)";

// A fact in which Mooring differs on purpose. The case fails if the difference does not occur.
struct Difference {
  // The first cell of the row in docs/kubelet-differences.md that explains it.
  std::string row;
  std::string fact;
  // Mooring's value. If this is empty, any value other than the kubelet's will do.
  std::string value;
};

// In any text of a case, $DIR is the machine's directory, $NAME the node's name, and $SERVER the
// API server's port.
struct Case {
  std::string name;

  // The flags, separated by white space. They follow those that every case has, and so override
  // them: see Machine::Flags.
  std::string flags;
  // The fields of a KubeletConfiguration in YAML. If there are any, --config names that file.
  std::string config;
  // Files to write. A relative path is under $DIR. An absolute one replaces the machine's own file.
  std::map<std::string, std::string> files;
  // Directories of the machine that hold nothing but what `files` puts there. /etc is always one.
  std::vector<std::string> directories;
  // The machine's host name. The default is unique to the case.
  std::string hostname;
  // The Node's name, if it is not the host name.
  std::string node_name;
  // Lines for /etc/hosts.
  std::string hosts;
  // Commands for `ip`. If there are any, the machine has a network namespace of its own, in which
  // the links eth0 and eth1 are up and have no global address.
  std::string network;
  // Any further set-up, before the program starts.
  std::function<void(Machine&)> prepare;

  // What the kubelet is known to do. These show that the case tests what it is meant to test.
  std::string result = kJoins;
  Facts expected;
  // Text that each program must log. For kStaysOut it is the evidence that the program has tried.
  std::string kubelet_logs;
  std::string mooring_logs;
  // Fields of /configz to compare, as the facts "configz.FIELD".
  std::vector<std::string> settings;
  // Runs once the program has joined. It may change the machine and add facts.
  std::function<void(Machine&, Facts&)> probe;

  std::vector<Difference> differences;
  // An older release of the kubelet to judge the case, such as "1.30".
  std::string release;
};

// Registers a test for each case. The selected cases of a binary run several at a time.
// Call it at namespace scope: const bool kAdded = AddCases("Suite", {...});
bool AddCases(const std::string& suite, const std::vector<Case>& cases);

// Returns a KubeletConfiguration with these fields.
std::string Configuration(const std::string& fields);

}  // namespace mooring::e2e::parity
