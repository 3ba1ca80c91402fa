// Built with a trap on misaligned reads, which most processors would let pass.
#include "compiler/import/stored_list.h"

#include <array>
#include <cstdint>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace vkc {
namespace {

TEST(StoredList, ReadsNumbersThatAreAlignedLessThanTheirSize) {
  // A length, and then two numbers in halves.
  alignas(int64_t) const std::array<int32_t, 5> words = {2, 7, 0, -9, -1};
  const auto* list = reinterpret_cast<const flatbuffers::Vector<int64_t>*>(words.data());
  EXPECT_THAT(itemsOf(list), testing::ElementsAre(7, -9));
}

}  // namespace
}  // namespace vkc
