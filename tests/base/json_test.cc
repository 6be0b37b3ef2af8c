#include <gtest/gtest.h>

#include <limits>

#include "base/json.h"
#include "base/json_library.h"

namespace gradwell {
namespace {

template <class T>
void ExpectRefused(std::initializer_list<const char*> texts) {
  for (const char* text : texts) EXPECT_THROW(Json::parse(text).get<T>(), Json::type_error) << text;
}

TEST(JsonTest, AnIntegerIsReadWholeOrNotAtAll) {
  enum class Id : uint16_t {};
  EXPECT_EQ(Json::parse("18446744073709551615").get<uint64_t>(), UINT64_MAX);
  EXPECT_EQ(Json::parse("-9223372036854775808").get<int64_t>(), INT64_MIN);
  EXPECT_EQ(Json::parse("65535").get<Id>(), Id{65535});
  EXPECT_EQ(Json::parse("3").get<double>(), 3);
  ExpectRefused<uint64_t>({"-1", "2.5", "18446744073709551616", "1e30", R"("1")"});
  ExpectRefused<int64_t>({"9223372036854775808", "-1e30"});
  ExpectRefused<uint32_t>({"4294967296"});
  ExpectRefused<Id>({"65536", "-1", "1e30"});
}

template <class Integer>
void ExpectRoundTrips() {
  enum class Id : Integer {};
  using Limits = std::numeric_limits<Integer>;
  for (const Integer value : {Limits::min(), Integer{1}, Limits::max()}) {
    EXPECT_EQ(Json::parse(Json(value).dump()).get<Integer>(), value);
    EXPECT_EQ(Json::parse(Json(Id{value}).dump()).get<Id>(), Id{value});
  }
  ExpectRefused<Id>({"2.5", "1e30"});
}

TEST(JsonTest, EveryIntegerAndIdThatIsWrittenIsReadBack) {
  ExpectRoundTrips<int32_t>();
  ExpectRoundTrips<uint32_t>();
  ExpectRoundTrips<int64_t>();
  ExpectRoundTrips<uint64_t>();
}

}  // namespace
}  // namespace gradwell
