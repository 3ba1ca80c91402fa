#include "compiler/target/target_file.h"
#include "compiler/target/variants.h"
#include "gmock/gmock.h"

namespace vkc {
namespace {

using testing::HasSubstr;

TEST(TargetFile, BuiltinsSurviveARoundTrip) {
  ASSERT_EQ(builtinTargets().size(), 8u);
  for (const Target& target : builtinTargets()) {
    const std::string text = writeTarget(target);
    EXPECT_EQ(writeTarget(llvm::cantFail(parseTarget(text))), text);
  }
}

TEST(TargetFile, TheDefaultHasThePortableLimits) {
  Target portable = llvm::cantFail(loadTarget("portable"));
  const std::string expected = writeTarget(portable);
  portable.limits = defaultTarget().limits;
  EXPECT_EQ(writeTarget(portable), expected);
}

TEST(TargetFile, TakesAByteOrderMarkAndCrlf) {
  const Target target = llvm::cantFail(parseTarget(
      "\xEF\xBB\xBF{\r\n\"limits\": {\"storage_buffers\": 9},\r\n\"device\": {\"a\": 1}}\r\n"));
  EXPECT_EQ(target.limits.storageBuffers, 9u);
  EXPECT_EQ(target.limits.imageExtent, Limits().imageExtent);
}

TEST(TargetFile, ErrorsNameTheKey) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"limits": {"storage_bufers": 4}})", "unknown key 'limits.storage_bufers'"},
      {R"({"limits": {"storage_buffers": "4"}})", "'limits.storage_buffers' must be an integer"},
      {R"({"limits": {"storage_buffers": 3}})", "from 4 to"},
      {R"({"limits": {"image_extent": 1.5}})", "'limits.image_extent' must be an integer"},
      {R"({"vendor_id": 4294967296})", "'vendor_id' must be an integer"},
      {R"({"features": {"float16": 1}})", "'features.float16' must be true or false"},
      {R"({"features": []})", "'features' must be an object"},
      {R"({"features": {"matrix_shapes": [{"type": "f"}]}})", "'features.matrix_shapes[0].type'"},
      {R"({"features": {"matrix_shapes": [{"m": 8}]}})", "needs 'm', 'n' and 'k'"},
      {R"({"subgroup_sizes": [24]})", "powers of two"},
      {"[]", "must be a JSON object"},
      {"", "not valid JSON"},
      {std::string(100000, '['), "at most 1024"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(toString(parseTarget(text).takeError()), HasSubstr(message));
  }
}

TEST(Variants, EveryBuiltinEndsInOneThatNeedsNothing) {
  for (const Target& target : builtinTargets()) {
    const std::vector<Variant> variants = variantsOf(target);
    EXPECT_TRUE(covers(variants.front().features, target.features)) << target.name;
    EXPECT_EQ(variants.back().subgroupSize, 0u) << target.name;
    EXPECT_TRUE(covers({}, variants.back().features)) << target.name;
  }
}

TEST(Variants, SubgroupsOutlastFeatures) {
  std::vector<std::string> found;
  for (const Variant& each :
       variantsOf({.features = {.float16 = true, .preserveNan = true}, .subgroupSizes = {16, 1}})) {
    found.push_back(concat(each.subgroupSize, each.features.float16 ? " fp16" : "",
                           each.features.preserveNan ? " nan" : ""));
  }
  EXPECT_THAT(found, testing::ElementsAre("16 fp16 nan", "16 nan", "0 fp16 nan", "0 nan", "0"));
}

}  // namespace
}  // namespace vkc
