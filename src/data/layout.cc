#include "data/layout.h"

#include <array>

namespace gradwell {

std::string_view FormatName(Format format) {
  constexpr std::array kNames = {"csv", "libsvm", "libffm", "idx"};
  return kNames.at(static_cast<size_t>(format));
}

std::string Layout::Describe() const {
  std::string text = fmt::format("{}{}", FormatName(format), compressed ? ", gzip" : "");
  if (format == Format::kIdx) {
    text += fmt::format(", {} pixels an image, labels from {}", image_bytes, labels_path);
  } else if (format == Format::kCsv) {
    text += fmt::format(", separated by {}, {} columns, {}", Quoted(separator), columns.size(),
                        has_header ? "with a header" : "no header");
    if (title_lines > 0)
      text += fmt::format(", skipping a title that ends on line {}", title_lines);
  }
  return text;
}

std::string Where(const Layout& layout, uint64_t line) {
  return fmt::format("{} {} {}", layout.path, layout.format == Format::kIdx ? "image" : "line",
                     line);
}

}  // namespace gradwell
