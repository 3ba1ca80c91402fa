// How long things take on a GPU. Passes and kernel families weigh their choices with these, and
// bench/fit_costs.py refits them to measurements.
#pragma once

namespace vkc {

struct Costs {
  /// An empty dispatch and the barrier before it.
  double dispatchMicroseconds = 20;
  /// Elementwise arithmetic, as fusion counts it.
  double operationsPerMicrosecond = 1e5;
  /// Reads and writes of device memory.
  double bytesPerMicrosecond = 104857.6;
  /// What a single workgroup reduces.
  double workgroupElementsPerMicrosecond = 819.2;

  /// What could be done in the time of one more dispatch.
  double dispatchOperations() const { return dispatchMicroseconds * operationsPerMicrosecond; }
  double dispatchBytes() const { return dispatchMicroseconds * bytesPerMicrosecond; }
  double dispatchWorkgroupElements() const {
    return dispatchMicroseconds * workgroupElementsPerMicrosecond;
  }

  /// Reductions, norms and scans. A step is one fetch and what is done with it.
  struct Teams {
    double shuffleSteps = 0.1;
    double barrierSteps = 0.5;
    /// How many neighbouring steps make a fetch that wastes nothing.
    double coalescedSteps = 8;
  } teams;

  /// Kernels on register tiles. A slot is one instruction of one invocation, such as a multiply-add
  /// of floats.
  struct Tiles {
    /// For the whole GPU.
    double slotsPerMicrosecond = 4e5;
    /// A multiply-add of halves, and one of bytes in a dot product.
    double halfProductSlots = 0.5;
    double byteProductSlots = 0.25;
    /// A fetch that eight neighbouring invocations share, and any other.
    double sharedFetchSlots = 8;
    double fetchSlots = 12;
    /// Adding up the slices of the depth, apart from what each sum takes.
    double sliceSlots = 100;
  } tiles;

  /// Attention without matrix units.
  struct Attention {
    double fetchSlots = 12;
    /// The softmax of one block of keys, apart from its shuffles.
    double blockSlots = 60;
    double shuffleSlots = 10;
  } attention;

  /// Kernels on matrix units, for one core of the GPU. The defaults are an H100's.
  struct Matrix {
    /// The resident invocations that keep a core busy, and the registers that they share.
    double coreInvocations = 1024;
    double coreRegisters = 65536;
    /// An invocation's, beside its sums; and more for each 16 bytes that it fetches in a round.
    double baseRegisters = 80;
    double fetchRegisters = 8;
    /// The wait in one round over the depth; and more for each of those fetches.
    double roundCycles = 290;
    double fetchCycles = 41;
    /// A workgroup's start and end, as a number of rounds.
    double startRounds = 0.76;
    double productsPerCycle = 2460;
    /// Operands that pass through shared memory, and the shared memory that a workgroup is given.
    double sharedHalvesPerCycle = 116;
    double sharedBytesPerCycle = 33;
    /// Adding up the slices of the depth. The epilogue costs as much as this many more.
    double sumsPerCycle = 14.6;
    double epilogueSlices = 5.4;
    /// The invocations that issue an instruction at once.
    double issuingInvocations = 128;
    /// Attention: staging a round of keys, and a workgroup's start and end as a number of rounds.
    double attentionRoundCycles = 800;
    double attentionStartRounds = 4;
    /// The waits of a subgroup in one block of keys, and its multiply-adds.
    double attentionBlockCycles = 210;
    double attentionProductsPerCycle = 94;
  } matrix;
};

}  // namespace vkc
