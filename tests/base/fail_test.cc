#include "base/fail.h"

#include <gtest/gtest.h>

#include <typeinfo>

namespace gradwell {
namespace {

template <class Thrown, class Expected = Thrown>
void ExpectRethrownAs(std::string_view message) {
  try {
    try {
      Fail<Thrown>("it failed");
    } catch (const Error&) {
      RethrowAfterChange("; a part stays");
    }
  } catch (const Error& error) {
    EXPECT_EQ(typeid(error), typeid(Expected));
    EXPECT_EQ(error.what(), message);
  }
}

TEST(FailTest, AnErrorAfterAChangeKeepsItsClassUnlessThatDeniesTheChange) {
  ExpectRethrownAs<InvalidArgument, Error>("it failed; a part stays");
  ExpectRethrownAs<Error>("it failed; a part stays");
  ExpectRethrownAs<Timeout>("it failed; a part stays");
  ExpectRethrownAs<PermissionDenied>("it failed; a part stays");
  ExpectRethrownAs<ResourceExhausted>("it failed; a part stays");
  ExpectRethrownAs<DataLoss>("it failed");
}

}  // namespace
}  // namespace gradwell
