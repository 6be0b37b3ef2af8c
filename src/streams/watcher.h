#pragma once

#include <functional>
#include <map>
#include <string>

#include "data/manifest.h"
#include "wire/stream.pb.h"

namespace gradwell {

// What has been taken from a source, by the number of each page.
using Cursor = std::map<uint32_t, std::string>;

// Finds the new data of a stream's source, and cuts it into segments. What it remembers between
// looks only saves time: each look starts from the cursor that the master gives it.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // Throws Timeout if the source cannot be read for now. Calls `still_looking` often.
  virtual wire::Findings Look(const wire::Look& look, const Cursor& cursor,
                              const std::function<void()>& still_looking) = 0;
};

// Takes a manifest that has its rows and its size of task.
wire::Segment SegmentOf(const Manifest& manifest, double time);

void AddPage(uint32_t number, std::string contents, wire::Findings& findings);

}  // namespace gradwell
