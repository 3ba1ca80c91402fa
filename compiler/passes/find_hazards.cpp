#include "compiler/passes/passes.h"

namespace vkc {

Error findHazards(Module& /*module*/, const PassOptions& /*options*/) { return Error::success(); }

}  // namespace vkc
