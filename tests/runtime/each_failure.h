// Makes each Vulkan call of some work fail in turn.
#pragma once

#include <set>

#include "tests/runtime/assertions.h"
#include "tests/runtime/test_driver.h"

namespace vkc::test {

/// Gives the functions that were made to fail. Calls are counted for each function, since the
/// threads of a load interleave them differently every time.
inline std::set<std::string> failEachCall(TestDriver& driver, VkResult error, vkc_status expected,
                                          const std::function<vkc_status()>& work) {
  // The runtime manages without these.
  const std::set<std::string> optional = {"vkEnumerateInstanceExtensionProperties",
                                          "vkCreatePipelineCache", "vkGetPipelineCacheData"};
  std::map<std::string, int> counts;
  driver.inject = [&](const std::string& function) {
    ++counts[function];
    return VK_SUCCESS;
  };
  EXPECT_TRUE(succeeds(work()));

  std::set<std::string> all;
  for (const auto& entry : counts) {
    const std::string& function = entry.first;
    for (int turn = 1; turn <= entry.second; ++turn) {
      int left = turn;
      driver.inject = [&](const std::string& called) {
        return called == function && --left == 0 ? error : VK_SUCCESS;
      };
      EXPECT_EQ(work(), optional.count(function) ? VKC_OK : expected) << function << ' ' << turn;
    }
    all.insert(function);
  }
  driver.inject = nullptr;
  return all;
}

}  // namespace vkc::test
