// A language model's past and present keys and values, as state that stays on the GPU.
//
// The file takes the past as an input and gives back a longer present. Here the past is the start
// of a state: as many rows as the attention mask is longer than the new tokens.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/import/import.h"
#include "compiler/import/onnx/translator.h"

namespace vkc::onnx {

class Caches {
 public:
  /// There are none unless `graph` takes tokens and a mask, and each past has a present that grows.
  Caches(const GraphProto& graph, const ImportOptions& options);

  bool empty() const { return pairs_.empty(); }
  /// Whether this input or output is a cache.
  bool has(StringRef name) const;
  /// The name of the dimension that counts the new tokens; empty if it is fixed.
  std::string newTokensIn(const aten::Method& method) const;

  /// Whether the file leaves the heads of some cache, or their width, for its nodes to settle. Then
  /// `addPasts` leaves every past out, until `update` has been given the presents.
  bool areUnsized() const;
  /// Adds the pasts to `inputs`, which has all the others.
  void addPasts(GraphBuilder& b, Dimensions& dimensions, Translator::Inputs& inputs);
  /// Makes the output `name` the new contents of its state.
  void update(GraphBuilder& b, StringRef name, const Value& present);

 private:
  struct Pair {
    const ValueInfoProto* past = nullptr;
    StringRef present;
    /// The batch and the length do not count.
    std::vector<Dimension> shape;
    /// In the method that is being written.
    Value state;
  };

  const ValueInfoProto* tokens_ = nullptr;
  std::vector<Pair> pairs_;
};

}  // namespace vkc::onnx
