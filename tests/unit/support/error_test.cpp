#include "compiler/support/error.h"

#include "gtest/gtest.h"

namespace vkc {
namespace {

TEST(Fail, KeepsPercentSignsAsText) { EXPECT_EQ(toString(fail("100%s of ", 3)), "100%s of 3"); }

}  // namespace
}  // namespace vkc
