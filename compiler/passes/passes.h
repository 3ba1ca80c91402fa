// The passes. Each has a file of its own, named as its flag; pipeline.cpp lists them in order.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"
#include "compiler/support/progress.h"
#include "compiler/target/target.h"

namespace vkc {

enum class Precision : uint8_t { Graph, Fp32, Fp16 };

/// Dq8Q4 is Q4 on a target without integer dot products.
enum class Quantization : uint8_t { None, Q8, Q4, Dq8Q4 };

struct PassOptions {
  Target target;
  Precision precision = Precision::Graph;
  /// Submodules and states that Precision::Fp16 and quantisation leave alone.
  std::vector<std::string> keepFp32;
  /// If false, no node is marked as `fitsHalves`.
  bool halfArithmetic = true;
  Quantization quantization = Quantization::None;
  /// The 4-bit weights that share a scale: a multiple of 8.
  unsigned groupSize = 32;
  /// In place of `quantization`: the bits that a weight may take on average, scales included.
  std::optional<double> bits;
  /// Forces Buffer or Texture wherever the target's limits allow it.
  std::optional<Storage> storage;
  /// Forces the packed axis, counted from the last: 0 is width, 1 height and 2 channels.
  std::optional<unsigned> packedDim;
  /// Computes in bands the tensors of more bytes than this, to save memory.
  std::optional<uint64_t> bandBytes;
  /// If false, each node keeps a dispatch of its own.
  bool fuse = true;
  /// Inputs and outputs of one or two bytes keep their own type in the GPU's memory.
  bool narrowIo = false;
  Progress progress = [](llvm::StringRef, uint64_t, uint64_t) {};
  /// Is told of each choice that the user may not expect.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  /// Is told of a request that could not be met.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

using Pass = Error (*)(Module&, const PassOptions&);

/// Removes the nodes that no output, check or state depends on. Inputs stay.
Error eliminateDeadCode(Module& module, const PassOptions& options);
/// Computes 64-bit integers with 32-bit ones: one where their range fits, and otherwise two.
Error narrowIntegers(Module& module, const PassOptions& options);
/// Sorts the updates of a long scatter by their destination, so that they apply in parallel.
Error groupScatters(Module& module, const PassOptions& options);
/// Makes one node of those that compute the same tensor in the same way.
Error mergeDuplicates(Module& module, const PassOptions& options);
/// Makes one Normalize of an RMS norm or a layer norm that is spelled out.
Error recognizeNorms(Module& module, const PassOptions& options);
/// Makes one Attention of a contraction, a softmax and a second contraction.
Error recognizeAttention(Module& module, const PassOptions& options);
/// Turns a causal mask or a sliding window into limits on the keys that are read.
Error limitVisibleKeys(Module& module, const PassOptions& options);
/// Evaluates the nodes that depend on constants alone, unless that would make the weights larger.
Error foldConstants(Module& module, const PassOptions& options);
/// Rounds the weights of linear layers, embeddings and convolutions as `quantization` asks.
Error quantize(Module& module, const PassOptions& options);
/// Stores as bytes what quantised weights are multiplied by, if the graph or Dq8Q4 rounds it.
Error quantizeActivations(Module& module, const PassOptions& options);
/// Adds up the weights of a convolution's taps that read one element of a nearest upsampling.
Error foldUpsampling(Module& module, const PassOptions& options);
/// Turns each sort into a merge sort of scatters, which keeps only the places that are read.
Error expandSorts(Module& module, const PassOptions& options);
/// Under Precision::Fp16, marks the tensors that halves would ruin, while each is still a node.
Error findHazards(Module& module, const PassOptions& options);
/// Moves views and elementwise work into the loads and the epilogues of their neighbours.
Error fuse(Module& module, const PassOptions& options);
/// Moves a constant scale that follows a contraction, such as a batch norm's, into its weights.
Error foldScales(Module& module, const PassOptions& options);
/// Makes one contraction of those that multiply the same tensor by different weights.
Error mergeSiblings(Module& module, const PassOptions& options);
/// Computes 3x3 convolutions by Winograd's method, where the target's costs favour it.
Error applyWinograd(Module& module, const PassOptions& options);
/// Does a reduction, a scan or a norm with a few long rows in stages, so that it fills the GPU.
Error splitReductions(Module& module, const PassOptions& options);
/// Gives floating nodes, constants and state the type that `precision` asks for.
Error setPrecision(Module& module, const PassOptions& options);
/// Cuts each constant that is too large for a binding into pieces, by rows.
Error splitConstants(Module& module, const PassOptions& options);
/// Lets a matrix-vector product compute the RMS norm before it and the gate beside it.
Error mergeDots(Module& module, const PassOptions& options);
/// Shares the keys of an attention with few queries among workgroups.
Error splitAttention(Module& module, const PassOptions& options);
/// Records when each node runs: after which symbols are read, in which loop, and in which branch.
Error assignStages(Module& module, const PassOptions& options);
/// Gives each output, check and state update a node that writes it in place, and makes each
/// scatter the last reader of the tensor that it overwrites. It adds a copy where it must.
Error bindResults(Module& module, const PassOptions& options);
/// Computes in bands what is too large for a binding or for `bandBytes`, or takes too long.
Error splitTensors(Module& module, const PassOptions& options);
/// Chooses each tensor's storage and packed axis, and adds the conversions that pay.
Error tagMemoryMeta(Module& module, const PassOptions& options);
/// Under `narrowIo`, gives inputs and outputs of one or two bytes a layout of that type.
Error narrowIo(Module& module, const PassOptions& options);
/// Lets nodes that differ only in the offsets of their loads have one shader.
Error shareOffsets(Module& module, const PassOptions& options);
/// Records which kernel computes each node, in which configuration, and what that needs.
Error selectKernels(Module& module, const PassOptions& options);
/// Lays out each constant in the order in which its kernel reads it.
Error packWeights(Module& module, const PassOptions& options);
/// Decides which loads and stores need a mask for stored padding to be zero.
Error zeroPadding(Module& module, const PassOptions& options);
/// Orders the nodes in waves of independent work.
Error scheduleWaves(Module& module, const PassOptions& options);
/// Gives each scratch tensor its place in the arena of buffers or in that of images.
Error planMemory(Module& module, const PassOptions& options);

}  // namespace vkc
