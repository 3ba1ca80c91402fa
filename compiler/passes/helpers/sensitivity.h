// What becomes of an error in each floating value, by what reads it.
#pragma once

#include <array>

#include "compiler/passes/helpers/magnitudes.h"

namespace vkc {

struct Sensitivity {
  /// How much its readers magnify a relative error, before the next layer mixes it with others.
  double gain = 0;
  /// The same all the way to an output. It is small for a term that is added to a far larger one.
  double influence = 0;
  /// A comparison, a sort or an index depends on it, and no layer has rounded it yet.
  bool decides = false;

  /// Whether its smallest elements count as much as its largest, as a logarithm's operand's do.
  enum Small : uint8_t { No, IfSeen, Always };
  Small small = No;
};

class Sensitivities {
 public:
  Sensitivities(Function& function, Magnitudes& magnitudes, const Feedback& feedback);

  const Sensitivity& of(const Node& node) const { return nodes_[node.id]; }
  /// Of the factors of a Contract, or the query, key and value of an Attention.
  const Sensitivity& ofOperand(const Node& node, size_t i) const { return operands_[node.id][i]; }
  /// The gain for an error in the partial sums of either.
  double gainOfSums(const Node& node) const { return gainsOfSums_[node.id]; }
  /// The most contractions and attentions on a way from `node` to an output.
  unsigned layersAfter(const Node& node) const { return layersAfter_[node.id]; }

 private:
  class Step;

  static constexpr size_t kMostFactors = 3;

  std::vector<Sensitivity> nodes_;
  std::vector<std::array<Sensitivity, kMostFactors>> operands_;
  std::vector<double> gainsOfSums_;
  std::vector<unsigned> layersAfter_;
};

}  // namespace vkc
