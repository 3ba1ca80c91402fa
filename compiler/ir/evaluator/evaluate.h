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

/// The value of each symbol, or the least for one that is computed. Inputs that do not fit the
/// function are an error.
Expected<std::vector<int64_t>> bindSymbols(const Function& function, ArrayRef<Tensor> inputs);

/// Of an expression of symbols.
int64_t valueAt(const IntExpr& expr, ArrayRef<int64_t> symbols);

/// The value of each state before the first run.
std::vector<Tensor> initialStates(const Module& module);

/// Whether halves are rounded to halves, or kept as floats.
enum class Halves : uint8_t { Rounded, Widened };

/// Runs a function and updates `states`. `observe`, if given, sees each value of each node. Inputs
/// of the wrong shape, a broken condition or bound, and a failed check are errors.
Expected<std::vector<Tensor>> evaluateFunction(
    const Function& function, ArrayRef<Tensor> inputs, std::vector<Tensor>& states,
    llvm::function_ref<void(const Node&, const Tensor&)> observe = nullptr,
    Halves halves = Halves::Rounded);

}  // namespace vkc
