// From a file that has arrived to the rows that a stream takes of it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/manifest.h"
#include "data/sniff.h"
#include "streams/known_files.h"

namespace gradwell {

// How a stream's files are read. Each function throws InvalidArgument for a file that is unfit.
struct FileReading {
  LayoutHints hints;
  // For a caller that reads some kinds of files itself. It returns nothing for any other kind.
  std::function<std::optional<std::vector<RowRange>>(const std::vector<std::string>& paths)>
      find_ranges;
  // In place of the hints.
  std::function<Layout(const std::string& path)> sniff;
  std::function<void(const Manifest& file)> check;
};

struct Intake {
  KnownFiles::File file;  // As it is to be known from now on.
  // Its file or its ranges, and their stamp. It has no rows if there is nothing new.
  Manifest manifest;
  std::string refusal;  // Why it is set aside, if it is.
};

// `known` is what the stream has under that name, and `first` describes the first file that it
// took. Both may be null. Returns nothing if the file has changed or gone meanwhile.
std::optional<Intake> TakeIn(const std::string& path, const KnownFiles::File* known,
                             const Manifest* first, const FileReading& reading,
                             const std::function<void()>& still_reading);

}  // namespace gradwell
