// From paths to the indexed files of a manifest.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/manifest.h"
#include "data/sniff.h"

namespace gradwell {

// The layouts that IndexFiles() would find, from the files' starts alone. Empty files have none.
std::vector<Layout> SniffFiles(const std::vector<std::string>& paths, const LayoutHints& hints,
                               const std::function<void()>& check_interrupt);

// Reads the files whole, several at once. Only that can find where CSV rows start, since a line
// break may be inside quotes; it also gives exact row counts, line numbers and checksums. Throws
// InvalidArgument for the first file that is unreadable. `check_interrupt` runs on this thread.
std::vector<IndexedFile> IndexFiles(const std::vector<std::string>& paths, const LayoutHints& hints,
                                    const std::function<void()>& check_interrupt);
// The same, for files whose layouts are known.
std::vector<IndexedFile> IndexFiles(const std::vector<Layout>& layouts,
                                    const std::function<void()>& check_interrupt);
// One file, on this thread, in blocks of about that size.
IndexedFile IndexFile(const Layout& layout, uint64_t block_bytes,
                      const std::function<void()>& check_interrupt);

}  // namespace gradwell
