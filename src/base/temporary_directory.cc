#include "base/temporary_directory.h"

#include <cstdlib>
#include <filesystem>

#include "base/file.h"

namespace gradwell {

TemporaryDirectory::TemporaryDirectory()
    : path_(std::filesystem::absolute(TemporaryNameTemplate()).lexically_normal()) {
  if (mkdtemp(path_.data()) == nullptr) FailTo("make the temporary directory", path_);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace gradwell
