#pragma once

#include <string>
#include <vector>

// The subcommands. Each takes the words after its name and returns the exit code.
namespace mooring::cli {

int Run(const std::vector<std::string>& args);
int Join(const std::vector<std::string>& args);
int Enroll(const std::vector<std::string>& args);
int Status(const std::vector<std::string>& args);
int Rotate(const std::vector<std::string>& args);
int Pods(const std::vector<std::string>& args);
int WaitPort(const std::vector<std::string>& args);
int Approve(const std::vector<std::string>& args);
int Explain(const std::vector<std::string>& args);
int Fleet(const std::vector<std::string>& args);

}  // namespace mooring::cli
