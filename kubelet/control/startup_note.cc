#include "kubelet/control/startup_note.h"

#include <utility>

#include "base/fs/directory_lock.h"
#include "base/fs/files.h"
#include "base/util/try.h"
#include "kubelet/control/socket.h"

namespace mooring::kubelet::control {
namespace {

std::string NoteDirectory(const std::string& root_dir) {
  return base::JoinPath(Directory(root_dir), "startup");
}

std::string NotePath(const std::string& root_dir) {
  return base::JoinPath(NoteDirectory(root_dir), "note");
}

}  // namespace

absl::StatusOr<base::Descriptor> PostStartupNote(const std::string& root_dir,
                                                 const std::string& text) {
  MOORING_TRY(base::RealFiles()->MakeDirectories(root_dir, 0755));
  MOORING_TRY(base::RealFiles()->MakeDirectories(NoteDirectory(root_dir), 0700));
  MOORING_TRY(base::ReplaceFile(*base::RealFiles(), NotePath(root_dir), text, 0600));
  return base::LockDirectory(NoteDirectory(root_dir), 0700);
}

std::optional<std::string> ReadStartupNote(const std::string& root_dir) {
  if (!IsLocked(NoteDirectory(root_dir))) return std::nullopt;
  absl::StatusOr<std::string> text = base::RealFiles()->Read(NotePath(root_dir));
  return text.ok() ? std::optional(*std::move(text)) : std::nullopt;
}

}  // namespace mooring::kubelet::control
