#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

// Returns from the function if the absl::Status is an error.
#define MOORING_TRY(expression)                                                      \
  do {                                                                               \
    if (absl::Status try_status = (expression); !try_status.ok()) return try_status; \
  } while (false)

// MOORING_ASSIGN(auto value, Read()); returns from the function if the absl::StatusOr is an error.
#define MOORING_ASSIGN(target, expression) \
  MOORING_ASSIGN_WITH(MOORING_PASTE(try_result_, __LINE__), target, expression)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MOORING_ASSIGN_WITH(result, target, expression) \
  auto result = (expression);                           \
  if (!result.ok()) return std::move(result).status();  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define MOORING_PASTE(a, b) MOORING_PASTE_EXPANDED(a, b)
#define MOORING_PASTE_EXPANDED(a, b) a##b

namespace mooring::base {

// The same error, with "context: " before its message.
inline absl::Status Within(absl::string_view context, const absl::Status& status) {
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace mooring::base
