#include "agent/logs.h"

#include <fcntl.h>

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "base/file.h"
#include "base/file_system.h"
#include "base/parse.h"
#include "http/daemon_request.h"

namespace gradwell {
namespace {

constexpr size_t kPageBytes = 4 * kMiB;

// "MACHINE-OFFSET.MACHINE-OFFSET", in hexadecimal.
std::map<uint64_t, uint64_t> ParseCursor(const std::string& cursor) {
  std::map<uint64_t, uint64_t> offsets;
  std::istringstream parts(cursor);
  for (std::string part; std::getline(parts, part, '.');) {
    const size_t dash = part.find('-');
    const std::optional<uint64_t> machine = ParseHex(part.substr(0, dash));
    const std::optional<uint64_t> offset = ParseHex(part.substr(dash + 1));
    if (dash == std::string::npos || !machine || !offset)
      Fail("{} is not a cursor", Quoted(cursor));
    offsets[*machine] = *offset;
  }
  return offsets;
}

Descriptor OpenLog(const std::string& path, std::atomic<uint64_t>& size) try {
  FileSystem::Local().MakeDirectory(DirectoryOf(path));
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!fd) FailTo("write", path);
  size += FileSystem::Local().SizeOf(path).value_or(0);
  return fd;
} catch (const std::exception& error) {
  Log(LogLevel::kWarning, "a job's output on this host is lost: {}", error.what());
  return {};
}

}  // namespace

LogWriter::LogWriter(const std::string& path)
    : queue_([path, size = size_] { return OpenLog(path, *size); },
             [](std::string_view notice) { return fmt::format("[agent] {}\n", notice); }) {}

void LogWriter::Add(std::string_view line) {
  if (*size_ >= kMaxBytes) return;
  std::string text = fmt::format("{}\n", line);
  if ((*size_ += text.size()) >= kMaxBytes)
    text += "[agent] this host's log is full, and ends here\n";
  queue_.Write(text);
}

std::string ReadLog(const std::string& path, uint64_t offset) {
  const uint64_t size = FileSystem::Local().SizeOf(path).value_or(0);
  if (offset >= size) return {};
  std::string text(std::min<uint64_t>(size - offset, kPageBytes), '\0');
  text.resize(File::Open(path).ReadAt(offset, std::as_writable_bytes(std::span(text))));
  text.resize(text.rfind('\n') + 1);
  return text;
}

LogPage GatherLogs(const Job& job, const std::string& cursor, const Home& home, const Fleet& fleet,
                   Waiter& waiter) {
  constexpr Seconds kPeerTimeout{5};
  std::map<uint64_t, uint64_t> offsets = ParseCursor(cursor);
  const std::shared_ptr<const FleetView> view = fleet.view().latest();
  const auto read = [&](uint64_t machine) -> std::optional<std::string> {
    if (machine == home.id()) return ReadLog(home.LogPath(job.run), offsets[machine]);
    const auto agent = std::find_if(view->agents.begin(), view->agents.end(),
                                    [&](const Member& each) { return each.machine.id == machine; });
    if (agent == view->agents.end()) return std::nullopt;
    const std::string target =
        fmt::format("/api/own/logs/{:x}?offset={}", job.run, offsets[machine]);
    try {
      HttpResponse response =
          AskDaemon(Address::Parse(agent->address), {"GET", target, {}, kPeerTimeout},
                    fleet.membership().credentials(), waiter);
      if (response.status == 200) return std::move(response.body);
    } catch (const Error& error) {
      Log(LogLevel::kDebug, "cannot read a log at {}: {}", agent->http, error.what());
    }
    return std::nullopt;
  };
  LogPage page;
  for (const auto& [machine, host] : job.machines) {
    const std::optional<std::string> text = page.text.size() < kPageBytes ? read(machine) : "";
    if (!text) page.missing.push_back(host);
    page.text += text.value_or("");
    offsets[machine] += text.value_or("").size();
    page.cursor +=
        fmt::format("{}{:x}-{:x}", page.cursor.empty() ? "" : ".", machine, offsets[machine]);
  }
  page.ended = job.is_over() && page.text.empty();
  return page;
}

}  // namespace gradwell
