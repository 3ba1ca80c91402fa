// Seeded choices that are the same on every platform, as the standard's distributions are not.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>
#include <vector>

namespace vkc {

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  uint32_t seed() { return engine_(); }
  unsigned below(size_t count) { return engine_() % count; }
  /// Both ends are included.
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool oneIn(unsigned count) { return below(count) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::mt19937 engine_;
};

}  // namespace vkc
