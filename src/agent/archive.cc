#include "agent/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>

#include "base/fail.h"
#include "base/file.h"
#include "base/interrupt.h"

namespace gradwell {
namespace {

namespace fs = std::filesystem;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

// Warnings are about names that are not in the locale's character set, and those stay as they are.
void Check(la_ssize_t result, archive* tar) {
  if (result >= ARCHIVE_WARN) return;
  const char* reason = archive_error_string(tar);
  Fail("the upload is not a whole, uncompressed tar archive: {}", reason != nullptr ? reason : "");
}

// Admits entries only while none can lead out of the directory. No path goes through a link, and a
// link may climb only at its start, where it is in real directories.
class Layout {
 public:
  explicit Layout(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Returns its path, which is empty for the directory itself.
  fs::path Admit(archive_entry* entry) {
    const char* name = archive_entry_pathname(entry);
    const fs::path given = name != nullptr ? name : "";
    const mode_t type = archive_entry_filetype(entry);
    if ((type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK) ||
        archive_entry_hardlink(entry) != nullptr)
      Refuse(given, "is not a file, a directory or a symbolic link");
    if (given.native().size() >= PATH_MAX / 2) Refuse(given, "has too long a path");
    fs::path path;
    for (const fs::path& part : given) {
      if (part == ".." || part.has_root_directory()) Refuse(given, "lies outside the directory");
      if (part == "." || part.empty()) continue;
      if (types_.try_emplace(path, AE_IFDIR).first->second != AE_IFDIR)
        Refuse(given, "lies under a link or a file");
      path /= part;
    }
    const auto [known, is_new] = types_.try_emplace(path, type);
    if (!is_new && (type != AE_IFDIR || known->second != AE_IFDIR)) Refuse(given, "is there twice");
    if (type == AE_IFLNK) CheckLink(path, archive_entry_symlink(entry));
    const auto size = static_cast<uint64_t>(archive_entry_size(entry));
    if (size > max_bytes_ - bytes_)
      Refuse(given, fmt::format("takes it past {} bytes", max_bytes_));
    bytes_ += size;
    if (types_.size() > kMaxUploadEntries)
      Refuse(given, fmt::format("takes it past {} entries", kMaxUploadEntries));
    return path;
  }

 private:
  [[noreturn]] static void Refuse(const fs::path& path, std::string_view why) {
    Fail("in the working directory, {} {} (--exclude leaves things out)", Quoted(path.native()),
         why);
  }

  static void CheckLink(const fs::path& path, const char* text) {
    const fs::path target = text != nullptr ? text : "";
    auto climbs = std::distance(path.begin(), path.end()) - 1;
    for (const fs::path& part : target) {
      if (part.has_root_directory() || (part == ".." && climbs-- <= 0))
        Refuse(path, "is a link that may lead outside");
      if (part != ".." && part != ".") climbs = 0;
    }
    if (target.empty()) Refuse(path, "is a link to nothing");
  }

  size_t max_bytes_;
  size_t bytes_ = 0;
  std::map<std::string, mode_t> types_ = {{"", AE_IFDIR}};
};

void ForEachEntry(std::string_view bytes, size_t max_bytes,
                  const std::function<void(const fs::path&, archive_entry*, archive*)>& take) {
  const Archive tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  Check(archive_read_open_memory(tar.get(), bytes.data(), bytes.size()), tar.get());
  Layout layout(max_bytes);
  for (archive_entry* entry = nullptr;;) {
    const int result = archive_read_next_header(tar.get(), &entry);
    if (result == ARCHIVE_EOF) return;
    Check(result == ARCHIVE_RETRY ? ARCHIVE_FATAL : result, tar.get());
    take(layout.Admit(entry), entry, tar.get());
  }
}

void Extract(const fs::path& path, archive_entry* entry, archive* tar) {
  const mode_t type = archive_entry_filetype(entry);
  fs::create_directories(type == AE_IFDIR ? path : path.parent_path());
  if (type == AE_IFLNK) fs::create_symlink(archive_entry_symlink(entry), path);
  if (type != AE_IFREG) return;
  File file = File::Create(path);
  std::array<std::byte, 64 * kKiB> chunk{};
  while (const la_ssize_t size = archive_read_data(tar, chunk.data(), chunk.size())) {
    Check(size < 0 ? ARCHIVE_FATAL : ARCHIVE_OK, tar);
    file.Append(Bytes(chunk).first(size));
  }
  if ((archive_entry_perm(entry) & S_IXUSR) != 0)
    fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
}

class Packer {
 public:
  Packer(fs::path root, const std::vector<std::string>& excluded) : root_(std::move(root)) {
    // "./a" and "a/" are "a".
    for (const std::string& text : excluded)
      excluded_.push_back((fs::path(text) / "").lexically_normal().parent_path());
    archive_write_set_format_gnutar(tar_.get());
    archive_write_set_bytes_per_block(tar_.get(), 0);
    const auto append = [](archive* /*tar*/, void* out, const void* data, size_t size) {
      static_cast<std::string*>(out)->append(static_cast<const char*>(data), size);
      return static_cast<la_ssize_t>(size);
    };
    Check(archive_write_open(tar_.get(), &bytes_, nullptr, append, nullptr), tar_.get());
  }

  void AddAllIn(const fs::path& directory) {
    std::vector<fs::path> paths;
    for (const fs::directory_entry& each : fs::directory_iterator(root_ / directory))
      paths.push_back(directory / each.path().filename());
    std::sort(paths.begin(), paths.end());
    for (const fs::path& path : paths) {
      const auto matches = [&](const fs::path& pattern) {
        return fnmatch(pattern.c_str(), path.c_str(), 0) == 0 ||
               fnmatch(pattern.c_str(), path.filename().c_str(), 0) == 0;
      };
      if (std::none_of(excluded_.begin(), excluded_.end(), matches)) Add(path);
    }
  }

  std::string Finish() {
    Check(archive_write_close(tar_.get()), tar_.get());
    if (bytes_.size() > kMaxUploadBytes) {
      Fail("the working directory takes more than {} bytes (--exclude leaves things out)",
           kMaxUploadBytes);
    }
    return std::move(bytes_);
  }

 private:
  void Add(const fs::path& path) {
    ThrowIfInterrupted();
    const fs::path source = root_ / path;
    struct stat status {};
    if (lstat(source.c_str(), &status) != 0) FailTo("read", source.native());
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_copy_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(
        entry.get(), (status.st_mode & S_IFMT) | ((status.st_mode & S_IXUSR) != 0 ? 0755 : 0644));
    archive_entry_set_size(entry.get(), S_ISREG(status.st_mode) ? status.st_size : 0);
    if (S_ISLNK(status.st_mode))
      archive_entry_copy_symlink(entry.get(), fs::read_symlink(source).c_str());
    layout_.Admit(entry.get());
    Check(archive_write_header(tar_.get(), entry.get()), tar_.get());
    if (S_ISDIR(status.st_mode)) AddAllIn(path);
    if (!S_ISREG(status.st_mode)) return;
    const MappedFile file(source, MappedFile::Access::kCopy);
    if (std::cmp_not_equal(file.bytes().size(), status.st_size))
      Fail("{} changed while it was read", source.native());
    Check(archive_write_data(tar_.get(), file.bytes().data(), file.bytes().size()), tar_.get());
  }

  fs::path root_;
  std::vector<fs::path> excluded_;
  Layout layout_{kMaxUploadBytes};
  std::string bytes_;
  Archive tar_{archive_write_new(), archive_write_free};
};

}  // namespace

std::string Pack(const std::string& directory, const std::vector<std::string>& excluded) {
  try {
    Packer packer(directory, excluded);
    packer.AddAllIn({});
    return packer.Finish();
  } catch (const fs::filesystem_error& error) {
    FailWithErrno(error.code().value(), "cannot read " + error.path1().native());
  }
}

void CheckArchive(std::string_view tar, size_t max_bytes) {
  ForEachEntry(tar, max_bytes,
               [](const fs::path& /*path*/, archive_entry* /*entry*/, archive* /*tar*/) {});
}

void Unpack(std::string_view tar, const std::string& directory) {
  ForEachEntry(tar, kMaxUploadBytes,
               [&](const fs::path& path, archive_entry* entry, archive* from) {
                 Extract(directory / path, entry, from);
               });
}

}  // namespace gradwell
