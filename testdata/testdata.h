#pragma once

#include <string>

// Gives tests the files under testdata/. A name is relative to that directory, such as
// "fuzz/config".
namespace mooring::testdata {

// Returns the absolute path of a file or directory, which the test must not change.
std::string Path(const std::string& name);

// Returns the content of a file. Throws if it cannot be read, which fails the test.
std::string Read(const std::string& name);

}  // namespace mooring::testdata
