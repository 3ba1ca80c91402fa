// How a tensor is arranged in GPU memory.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/ir/core/dtype.h"

namespace vkc {

enum class Storage : uint8_t {
  /// Row-major with no padding: the app's inputs and outputs.
  Dense,
  /// An array of four-element vectors along the packed axis.
  Buffer,
  /// The same vectors in the same order, as the texels of a 2-D image.
  Texture,
};

/// The packed axis is padded with zeros to a multiple of four, and varies fastest in memory; the
/// other axes keep their order. A dynamic tensor has the strides of its largest shape.
struct Layout {
  Storage storage = Storage::Buffer;
  /// 0 for a tensor of rank 0, which is one vector.
  unsigned packedAxis = 0;
  /// If not 0, the packed axis is cut into blocks of this many elements, a multiple of four, and
  /// the block's number varies slowest. It puts a weight in the order in which a kernel reads it.
  unsigned block = 0;
  /// The type of one or two bytes in which a Dense tensor lies. Without it, elements have 32 bits.
  std::optional<DType> narrow;

  bool operator==(const Layout&) const = default;
};

/// The memory that holds a node's result.
struct Placement {
  enum Space : uint8_t {
    /// Not yet decided, or a constant: those are placed for each dispatch that reads them.
    None,
    /// `offset` in scratch buffer `index`, or for a texture in the one arena of images.
    Scratch,
    /// Module::states[index].
    State,
    /// Function::inputs[index], and so on. These and the rest are the host's, and dense.
    Input,
    Output,
    Check,
    /// Where the runtime reads Function::symbols[index].
    Readback,
  };

  Space space = None;
  unsigned index = 0;
  uint64_t offset = 0;
};

}  // namespace vkc
