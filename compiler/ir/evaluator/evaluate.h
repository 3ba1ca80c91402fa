// The CPU evaluator: the IR's meaning, for constant folding, weight packing and `vkc verify`.
#pragma once

#include <vector>

#include "compiler/ir/core/module.h"
#include "compiler/support/error.h"

namespace vkc {

/// Computes one node, in its own dtype, from the values of its inputs and of the symbols.
Tensor evaluateNode(const Node& node, llvm::function_ref<Tensor(const Node&)> valueOf,
                    ArrayRef<int64_t> symbols = {});

/// Computes a static node all of whose inputs are constants.
Tensor evaluateConstant(const Node& node);

/// `tensor` in another type of the same kind.
Tensor withType(const Tensor& tensor, DType dtype);

/// The value of each symbol. Inputs that do not fit the function are an error.
Expected<std::vector<int64_t>> bindSymbols(const Function& function, ArrayRef<Tensor> inputs);

/// The value of each state before the first run.
std::vector<Tensor> initialStates(const Module& module);

/// Runs a function and updates `states`. `observe`, if given, sees the value of each node. Inputs
/// of the wrong shape, a broken condition and a failed check are errors.
Expected<std::vector<Tensor>> evaluateFunction(
    const Function& function, ArrayRef<Tensor> inputs, std::vector<Tensor>& states,
    llvm::function_ref<void(const Node&, const Tensor&)> observe = nullptr);

}  // namespace vkc
