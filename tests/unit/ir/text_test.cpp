#include <gtest/gtest.h>

#include "compiler/ir/core/verify.h"
#include "compiler/ir/text/parse.h"
#include "tests/support/ir_testing.h"
#include "tests/support/random.h"
#include "tests/support/random_graph.h"

namespace vkc {
namespace {

std::string errorOf(const std::string& text) { return toString(parseModule(text).takeError()); }

std::string repeated(const std::string& text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Text, RandomGraphsComeBackWithTheSameMeaning) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    Module module = randomGraph(seed, 8, /*dynamic=*/seed % 2 == 1);
    const std::string text = textOf(module);
    SCOPED_TRACE(text);
    must(verifyModule(module));
    Module again = must(parseModule(text));
    ASSERT_EQ(textOf(again), text);
    std::vector<Tensor> inputs = randomInputs(module.functions[0], seed, 0.5);
    ASSERT_EQ(difference(firstRun(module, inputs), firstRun(again, inputs), 0), "");
  }
}

TEST(Text, LineEndsAndAByteOrderMarkChangeNothing) {
  EXPECT_EQ(textOf(must(parseModule("\xEF\xBB\xBF%x = input f32[2] // note\r\noutput %x\r\n"))),
            textOf(must(parseModule("%x = input f32[2]\noutput %x"))));
  EXPECT_EQ(errorOf("\xEF\xBB\xBF%x = input f32[2]\r\noutput %y\r\n"),
            "text:2:8: %y is not defined");
  EXPECT_EQ(errorOf(std::string("\xFF\xFE%\0x\0", 6)),
            "text: this is not UTF-8 text; save it as that");
}

TEST(Text, WhatIsPastALimitIsRefused) {
  const std::string start = "%x = input f32[9, 9, 9] %y = map f32[9, 9, 9] ";
  for (const std::string& rest :
       {repeated("(", 100000), repeated("exp(", 100000), "%x" + repeated(" + %x", 100000),
        "%x[" + repeated("min(", 100000), "%x[" + repeated("(d0 + d1 + d2 + 1) * ", 100),
        "let $a = %x in " + repeated("let $a = exp($a) in ", 100000)}) {
    EXPECT_NE(errorOf(start + rest).find("over the limit"), std::string::npos)
        << rest.substr(0, 40);
  }
}

TEST(Text, DamagedTextIsReadOrRefused) {
  unsigned refused = 0;
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    std::string text = textOf(randomGraph(seed % 50, 3, /*dynamic=*/true));
    const std::string piece = text.substr(random.below(text.size()), random.below(4));
    text.replace(random.below(text.size()), random.below(4), piece);
    Expected<Module> module = parseModule(text);
    if (module) {
      EXPECT_EQ(errorOf(textOf(*module)), "") << text;
    } else {
      ++refused;
      EXPECT_EQ(toString(module.takeError()).substr(0, 5), "text:") << text;
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace vkc
