#pragma once

#include <string>

namespace gradwell {

// A new directory beside File::Temporary()'s files, removed with all that is in it.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  // Absolute.
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace gradwell
