// Makes a shader compute as badly as Vulkan allows a driver to. See docs/worst-driver.md.
#pragma once

#include "tests/worst_driver/editor.h"

namespace vkc::worst {

struct Faults {
  /// A float becomes a half by rounding toward zero.
  bool truncation = false;
  /// A product is rounded before it is added, even in `fma`.
  bool unfused = false;
  /// Quotients and square roots are 2 ulp from the nearest float, and so up to 2.5 from the truth.
  bool reciprocals = false;
  bool subnormals = false;
  /// Only sums, products, comparisons, `abs` and conversions between floats know infinity. The rest
  /// read it as garbage, and give the greatest float in its place.
  bool infinities = false;
};

Words withFaults(const Words& module, const Faults& faults);

}  // namespace vkc::worst
