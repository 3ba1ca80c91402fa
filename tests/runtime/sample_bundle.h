// A bundle built by hand from shaders/, which uses every part of the format. Its methods are:
//
//   forward(x: float32[1 to 8, 4]) -> y = x * [1, 2, 3, 4] + 10. A negative x[0, 0] fails a check.
//   step(amount: int64[1]) -> total: int32[8]. It adds 0 to 5 to a state that starts as [7, 0,
//   ...]. width() -> float32[8192], each the width of its subgroup, or 1 in the program "plain".
#pragma once

#include <string>
#include <vector>

#include "schema/bundle_generated.h"

namespace vkc::test {

constexpr uint32_t kWidthElements = 8192;

class SampleBundle {
 public:
  /// A program "pinnedN" for each size, where 0 is the program "plain".
  explicit SampleBundle(const std::vector<uint32_t>& subgroupSizes = {64, 32, 16, 8, 4, 0});

  template <typename T>
  vkb::Blob add(const std::vector<T>& values) {
    return add(values.data(), values.size() * sizeof(T));
  }
  /// Records that `width` gives this value.
  void expectWidth(float width);
  /// Records what `step` gives for an amount of 2.
  void expectStep();
  /// Has `step` go on in two loops: it adds the amount `amount` times more, and then once or more,
  /// up to 5 times, until the state reaches 10.
  void addLoops();

  vkb::ProgramT& program(size_t index = 0) { return *root.programs[index]; }
  vkb::DispatchT& dispatch(size_t index) { return *program().schedules[0]->dispatches[index]; }
  std::string serialize() const;

  vkb::BundleT root;
  std::string data;

 private:
  vkb::Blob add(const void* bytes, size_t size);
  void addMethods();
  void addShaders();
  void addProgram(uint32_t subgroupSize, vkb::Blob weights, vkb::Blob bias, vkb::Blob state);
};

}  // namespace vkc::test
