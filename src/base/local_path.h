#pragma once

#include <string>

namespace gradwell {

// Throws InvalidArgument if the path is a URL, which the system would take for a directory named
// "s3:" or the like. It also knows one that a path library has tidied to "s3:/bucket", or made
// absolute.
void CheckLocalPath(const std::string& path);

}  // namespace gradwell
