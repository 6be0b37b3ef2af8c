// The exceptions that Gradwell throws. Each message says what failed, on what, and what to do.
#pragma once

#include <stdexcept>

namespace gradwell {

// The base of all the others, and any failure that has no class of its own.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The call or its input is wrong. Nothing was changed, and the client stays usable.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

// The deadline passed. If part of an update may have been applied, the message says so.
class Timeout : public Error {
 public:
  using Error::Error;
};

// State that a server had acknowledged is gone.
class DataLoss : public Error {
 public:
  using Error::Error;
};

// A server or this process ran out of memory, disk or connections.
class ResourceExhausted : public Error {
 public:
  using Error::Error;
};

// The caller may not do this.
class PermissionDenied : public Error {
 public:
  using Error::Error;
};

}  // namespace gradwell
