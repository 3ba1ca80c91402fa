// Assertions on a vkc_status that show its message.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "vkc/runtime.h"

namespace vkc::test {

inline testing::AssertionResult succeeds(vkc_status status) {
  return status == VKC_OK ? testing::AssertionSuccess()
                          : testing::AssertionFailure() << vkc_last_error();
}

/// The message must contain `part`.
inline testing::AssertionResult fails(vkc_status status, vkc_status expected,
                                      const std::string& part) {
  const std::string message = status == VKC_OK ? "" : vkc_last_error();
  if (status == expected && message.find(part) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "wanted '" << part << "', and got status " << status << ": " << message;
}

/// Names a file that does not exist yet, and removes it afterwards.
struct TemporaryPath {
  ~TemporaryPath() { std::remove(text.c_str()); }

  std::string text = testing::TempDir() + "vkc-test-" + std::to_string(getpid());
};

}  // namespace vkc::test
