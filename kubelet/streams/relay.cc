#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "mooring/streams.h"

namespace mooring {
namespace {

constexpr size_t kBufferBytes = size_t{32} << 10;

// Waits for one of poll's `events` on the descriptor. Returns false once `stop` is readable.
bool AwaitEvent(int descriptor, int16_t events, int stop) {
  std::array<pollfd, 2> entries = {{{descriptor, events, 0}, {stop, POLLIN, 0}}};
  while (poll(entries.data(), entries.size(), -1) < 0) {
    if (errno != EINTR) return false;
  }
  // A terminal whose process has gone reports a hang-up and takes no more.
  return entries[1].revents == 0 && (entries[0].revents & (POLLHUP | POLLERR)) == 0;
}

bool WriteAll(int descriptor, absl::string_view data, int stop) {
  while (!data.empty()) {
    const ssize_t written = write(descriptor, data.data(), data.size());
    if (written >= 0) {
      data.remove_prefix(written);
    } else if (errno != EINTR && (errno != EAGAIN || !AwaitEvent(descriptor, POLLOUT, stop))) {
      return false;
    }
  }
  return true;
}

// A terminal cannot be half-closed, so it gets its end-of-file character. After an unfinished line
// the first one only delivers that line.
void EndTerminalInput(int terminal, bool within_line, int stop) {
  termios modes{};
  if (tcgetattr(terminal, &modes) != 0) return;
  const char end = static_cast<char>(modes.c_cc[VEOF]);
  const std::array<char, 2> ends = {end, end};
  const bool twice = within_line && (modes.c_lflag & ICANON) != 0;
  WriteAll(terminal, {ends.data(), twice ? 2U : 1U}, stop);
}

// Copies the stream's input to the descriptor, and discards whatever that does not take.
void CopyInput(Stream& stream, int input, int stop) {
  // A SIGPIPE stays pending on this thread, and ends with it.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::array<char, kBufferBytes> buffer{};
  bool open = input >= 0;
  bool within_line = false;
  while (const size_t size = stream.Read(buffer.data(), buffer.size())) {
    open = open && WriteAll(input, {buffer.data(), size}, stop);
    within_line = buffer[size - 1] != '\n' && buffer[size - 1] != '\r';
  }
  if (!open || stream.Closed()) return;
  if (isatty(input) != 0) {
    EndTerminalInput(input, within_line, stop);
  } else {
    shutdown(input, SHUT_WR);  // For a pipe this fails, and closing it does the same.
  }
}

// Copies both outputs to the stream until they have ended or `stop` is readable.
absl::Status CopyOutputs(Stream& stream, int output, int error, int stop) {
  std::array<pollfd, 3> entries = {{{output, POLLIN, 0}, {error, POLLIN, 0}, {stop, POLLIN, 0}}};
  std::array<char, kBufferBytes> buffer{};
  while (entries[0].fd >= 0 || entries[1].fd >= 0) {
    if (poll(entries.data(), entries.size(), -1) < 0) {
      if (errno == EINTR) continue;
      return absl::ErrnoToStatus(errno, "cannot wait for output");
    }
    if (entries[2].revents != 0) break;
    for (const size_t i : {0, 1}) {
      if (entries[i].revents == 0) continue;
      const ssize_t size = read(entries[i].fd, buffer.data(), buffer.size());
      if (size > 0) {
        const absl::string_view data(buffer.data(), size);
        if (!(i == 0 ? stream.Write(data) : stream.WriteError(data))) return absl::OkStatus();
      } else if (size == 0 || errno == EIO || errno == ECONNRESET) {
        // A terminal ends with EIO, and a peer that closes with unread input resets.
        entries[i].fd = -1;
      } else if (errno != EAGAIN && errno != EINTR) {
        return absl::ErrnoToStatus(errno, "cannot read the output");
      }
    }
  }
  return absl::OkStatus();
}

void Resize(int terminal, TerminalSize size) {
  const winsize window{.ws_row = static_cast<uint16_t>(size.height),
                       .ws_col = static_cast<uint16_t>(size.width)};
  ioctl(terminal, TIOCSWINSZ, &window);
}

absl::Status Copy(Stream& stream, const Descriptors& descriptors, int& own_input) {
  const auto [input, output, error] = descriptors;
  for (const int descriptor : {input, output, error}) {
    if (descriptor < 0) continue;
    if (fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) != 0) {
      return absl::ErrnoToStatus(errno, absl::StrCat("cannot use descriptor ", descriptor));
    }
  }
  const int stop = eventfd(0, EFD_CLOEXEC);
  if (stop < 0) return absl::ErrnoToStatus(errno, "cannot make an eventfd");
  std::thread input_thread;
  const absl::Cleanup finish = [&] {
    stream.OnClose(nullptr);
    stream.OnResize(nullptr);
    eventfd_write(stop, 1);
    stream.CloseInput();
    if (input_thread.joinable()) input_thread.join();
    close(stop);
  };
  stream.OnClose([stop] { eventfd_write(stop, 1); });
  stream.OnResize(
      [terminal = output >= 0 ? output : input](TerminalSize size) { Resize(terminal, size); });
  input_thread = std::thread([&] {
    CopyInput(stream, descriptors.input, stop);
    if (own_input >= 0) close(own_input);
    own_input = -1;
  });
  if (output < 0 && error < 0) input_thread.join();
  return CopyOutputs(stream, output, error == output ? -1 : error, stop);
}

}  // namespace

absl::Status Relay(Stream& stream, Descriptors descriptors) {
  const auto [input, output, error] = descriptors;
  // An input that is not also an output is closed as soon as the client's input ends.
  int own_input = input == output || input == error ? -1 : input;
  absl::Status status;
  try {
    status = Copy(stream, descriptors, own_input);
  } catch (const std::exception& thrown) {
    status = absl::ResourceExhaustedError(absl::StrCat("cannot relay the stream: ", thrown.what()));
  }
  for (const int descriptor : {own_input, output, error == output ? -1 : error}) {
    if (descriptor >= 0) close(descriptor);
  }
  return status;
}

}  // namespace mooring
