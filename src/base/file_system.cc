#include "base/file_system.h"

#include <algorithm>

namespace gradwell {

std::string FileSystem::ReadAll(const std::string& path) {
  const std::unique_ptr<Reader> reader = Open(path);
  std::string bytes(SizeOf(path).value_or(0), '\0');
  bytes.resize(reader->ReadAt(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

std::string DirectoryOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string NameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace gradwell
