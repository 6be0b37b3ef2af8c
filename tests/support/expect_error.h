#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "gradwell/error.h"

namespace gradwell {

// Whether the call throws E with a message that holds all of the words.
template <class E = InvalidArgument>
testing::AssertionResult FailsWith(std::initializer_list<std::string_view> words,
                                   const std::function<void()>& call) {
  try {
    call();
  } catch (const E& error) {
    const std::string message = error.what();
    for (const std::string_view word : words) {
      if (message.find(word) != std::string::npos) continue;
      return testing::AssertionFailure() << "'" << word << "' is not in: " << message;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace gradwell
