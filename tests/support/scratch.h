#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/random.h"

namespace gradwell {

// A directory that lasts as long as the test.
class Scratch {
 public:
  Scratch() { std::filesystem::create_directory(directory_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(directory_, ignored);
  }

  std::string Path(std::string_view name) const { return directory_ / name; }

  std::string Write(std::string_view name, std::string_view contents) const {
    std::ofstream(Path(name), std::ios::binary) << contents;
    return Path(name);
  }

 private:
  std::filesystem::path directory_ =
      std::filesystem::temp_directory_path() / ("gradwell-test-" + std::to_string(UniqueNumber()));
};

}  // namespace gradwell
