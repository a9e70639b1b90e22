#pragma once

#include "gtest/gtest.h"

// A TEST that runs at the same time as the binary's other stories, each on its own thread, and
// never during a plain TEST. Stories share the control plane, so each needs its own node names.
// Inside one, call Failed() instead of HasFailure().
#define STORY(suite, name)                                                                        \
  void suite##name##Story();                                                                      \
  const bool k##suite##name##Added = ::mooring::e2e::AddStory(#suite, #name, suite##name##Story); \
  TEST(suite, name) { ::mooring::e2e::ReportStory(); }                                            \
  void suite##name##Story()

namespace mooring::e2e {

// Returns whether the calling thread's story or test has failed, or is throwing.
bool Failed();

// Only the STORY macro calls these.
bool AddStory(const char* suite, const char* name, void (*body)());
void ReportStory();

}  // namespace mooring::e2e
