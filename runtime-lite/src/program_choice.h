// Which of a bundle's programs a GPU can run, and in what order to try them.
#pragma once

#include "runtime-lite/src/bundle.h"
#include "runtime-lite/src/capabilities.h"

namespace vkc::lite {

/// Such a program lacks the workarounds for this vendor's drivers.
bool isForAnotherVendor(const vkb::Program& program, const Capabilities& has);

/// Walks the programs whose needs the GPU meets: those made for its vendor, those made for any, and
/// last those of other vendors. One that needs an emulated feature yields to all but the last.
class ProgramChoice {
 public:
  ProgramChoice(const Bundle& bundle, const Capabilities& capabilities)
      : bundle_(bundle), capabilities_(capabilities) {}

  /// Moves to the next suitable program. False if there is none.
  bool next();
  uint32_t index() const { return index_; }
  const vkb::Program& program() const { return *bundle_.root().programs()->Get(index_); }

  /// Fails with what each program that was passed over needs, and what the GPU has.
  [[nodiscard]] vkc_status refuse() const;

 private:
  const Bundle& bundle_;
  const Capabilities& capabilities_;
  uint32_t step_ = 0;
  uint32_t index_ = 0;
  Text reasons_;
};

}  // namespace vkc::lite
