#include "base/fail.h"

#include <fmt/ranges.h>

#include <cerrno>
#include <system_error>

namespace gradwell {

void RethrowAfterChange(std::string_view consequence) {
  try {
    throw;
  } catch (const DataLoss&) {
    throw;
  } catch (const Timeout& error) {
    Fail<Timeout>("{}{}", error.what(), consequence);
  } catch (const PermissionDenied& error) {
    Fail<PermissionDenied>("{}{}", error.what(), consequence);
  } catch (const ResourceExhausted& error) {
    Fail<ResourceExhausted>("{}{}", error.what(), consequence);
  } catch (const Error& error) {
    Fail<Error>("{}{}", error.what(), consequence);
  }
}

std::string ErrnoText(int error) { return std::generic_category().message(error); }

void FailWithErrno(int error, std::string_view what) {
  const std::string message = fmt::format("{}: {}", what, ErrnoText(error));
  switch (error) {
    case EACCES:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOENT:
    case ENOTDIR:
    case EROFS: throw InvalidArgument(message);
    case EDQUOT:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: throw ResourceExhausted(message);
    default: throw Error(message);
  }
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxShownBytes = 100;
  return fmt::format("{:?}{}", text.substr(0, kMaxShownBytes),
                     text.size() > kMaxShownBytes ? "..." : "");
}

std::string ListSome(std::span<const std::string> items) {
  constexpr size_t kMostListed = 40;
  if (items.size() <= kMostListed) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(items.first(kMostListed), ", "),
                     items.size() - kMostListed);
}

}  // namespace gradwell
