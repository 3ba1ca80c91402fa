#include "compiler/import/executorch/translate.h"

#include <cmath>

namespace vkc::executorch {
namespace {

void identity(Translation& call) { call.result() = call.b.cast(call.tensor(0), call.resultType()); }

template <int kValue>
void filled(Translation& call) {
  const bool hasModel = call[0].kind == Argument::Value;
  call.finish(hasModel ? "aten.full_like.default" : "aten.full.default",
              {call[0], integer(kValue)});
}

void maxPool(Translation& call) {
  call.results.push_back(call.b.addTensor(DType::I64, {}, false));
  call.finish("aten.max_pool2d_with_indices.default", call.arguments);
}

/// With no backend to take them, ExecuTorch writes a quantised layer's bare integers.
void linear(Translation& call) {
  const DType weight = call.b[call.tensor(1)].dtype.value_or(DType::F32);
  refuseUnless(scalarTypeOf(weight) == scalarTypeOf(call.resultType()), call.b.place(),
               ": a quantised linear layer lost its scales when it was exported; export the ",
               "model with the Vulkan partitioner");
  call.finish(call.op, call.arguments);
}

void convolveAndClamp(Translation& call) {
  const Argument sum =
      call.b.compute("aten.convolution.default", call.range(0, 8), call.resultType());
  Arguments bounds = call.range(9, 10);
  for (Argument& bound : bounds) {
    if (std::abs(bound.real) > std::numeric_limits<float>::max()) bound = {};
  }
  call.finish("aten.clamp.default", {sum, bounds[0], bounds[1]});
}

/// Every layer of a language model reads the same position. As one value it is one symbol, and has
/// the bounds that any cache gives it.
ValueId selectOnce(Translation& call, ValueId result) {
  Arguments arguments = call.range(0, 2);
  if (call.b.bounds(call.tensor(0)) == Sizes{1} && call[2].integer == -1) arguments[2] = integer(0);
  return call.b.emitOnce("aten.select.int", arguments, result);
}

void itemOnce(Translation& call, ValueId tensor) {
  call.result() = call.b.emitOnce("aten._local_scalar_dense.default", {use(tensor)}, call.result());
}

void selectAsNumber(Translation& call) {
  const DType dtype = call.b[call.tensor(0)].dtype.value_or(DType::I64);
  itemOnce(call, selectOnce(call, call.b.addTensor(dtype, {}, false)));
}

/// Writes argument `rows` into argument `cache`, from the position that is argument `start`.
Argument updateCache(Translation& call, unsigned rows, unsigned cache, unsigned start) {
  MethodBuilder& b = call.b;
  const Sizes sizes = b.bounds(call.tensor(cache));
  const int64_t length = entry(sizes, 1, "a cache's length");
  if (call[start].kind == Argument::Value && length > 0) {
    b[call[start].integer].bounds = Range{0, length - 1};
  }
  const ValueId updated =
      b.addTensor(b[call.tensor(cache)].dtype.value_or(DType::F32), sizes, false);
  b.emit("vkc.write_at.default", {call[cache], Argument{Argument::Int, 1}, call[start], call[rows]},
         {updated});
  call.mutations.emplace_back(cache, updated);
  return use(updated);
}

void updateCacheAlone(Translation& call) {
  updateCache(call, 0, 1, 2);
  // Its result is a placeholder that nothing reads.
  if (!call.results.empty()) call.finish("aten.full.default", {integers({1}), integer(0)});
}

void attendWithCache(Translation& call) {
  const Argument keys = updateCache(call, 1, 3, 5);
  const Argument values = updateCache(call, 2, 4, 5);
  call.finish("llama.custom_sdpa.default",
              {call[0], keys, values, call[5], call[7], call[8], call[9], call[10]});
}

void addAtenRules(Rules& rules) {
  for (const char* name :
       {"aten.clone.default", "aten._to_copy.default", "et_vk.prepack.default",
        "et_copy._h2d_copy.default", "et_copy._d2h_copy.default",
        "dim_order_ops._clone_dim_order.default", "dim_order_ops._to_dim_order_copy.default"}) {
    rules[name] = identity;
  }
  rules["aten.zeros.default"] = rules["aten.zeros_like.default"] = filled<0>;
  rules["aten.ones.default"] = rules["aten.ones_like.default"] = filled<1>;
  rules["dim_order_ops._empty_dim_order.default"] = filled<0>;
  rules["aten.linear.default"] = linear;
  rules["aten.max_pool2d.default"] = maxPool;
  rules["aten.arange.default"] = [](Translation& call) {
    call.finish("aten.arange.start_step", {integer(0), call[0]});
  };
  rules["aten.t_copy.default"] = [](Translation& call) {
    call.finish("aten.transpose.int", {call[0], integer(0), integer(-1)});
  };
  rules["aten.select.int"] = [](Translation& call) {
    call.result() = selectOnce(call, call.result());
  };
  rules["aten._local_scalar_dense.default"] = [](Translation& call) {
    itemOnce(call, call.tensor(0));
  };
  rules["sym.neg"] = [](Translation& call) { call.finish("sym.sub", {integer(0), call[0]}); };
}

void addCustomRules(Rules& rules) {
  rules["et_vk.conv_with_clamp.default"] = convolveAndClamp;
  rules["et_vk.select_as_symint.default"] = selectAsNumber;
  rules["et_vk.rms_norm.default"] = [](Translation& call) {
    call.finish("aten.rms_norm.default", {call[0], integers({call.width(0)}), call[1], call[2]});
  };
  rules["et_vk.sdpa.default"] = [](Translation& call) {
    call.finish("aten.scaled_dot_product_attention.default",
                {call[0], call[1], call[2], call[3], {}, {}, call[4]});
  };
  rules["llama.update_cache.default"] = updateCacheAlone;
  rules["llama.sdpa_with_kv_cache.default"] = attendWithCache;
}

bool isForTraining(llvm::StringRef op) {
  const llvm::StringRef name = op.split('.').second.split('.').first;
  return name.contains("_backward") || name == "adamw_step" || name == "fused_ce" ||
         name == "linear_dW" || name == "q4gsw_requant";
}

}  // namespace

const Argument& Translation::operator[](unsigned i) const {
  static const Argument none;
  return i < arguments.size() ? arguments[i] : none;
}

Arguments Translation::range(unsigned first, unsigned last) const {
  Arguments chosen;
  for (unsigned i = first; i <= last; ++i) chosen.push_back((*this)[i]);
  return chosen;
}

ValueId Translation::tensor(unsigned i) const {
  expect((*this)[i].kind == Argument::Value && b[arguments[i].integer].dtype, "argument ", i,
         " of ", op, " is not a tensor");
  return arguments[i].integer;
}

Tensor Translation::constant(unsigned i) const {
  const Tensor& data = b[tensor(i)].constant;
  refuseUnless(static_cast<bool>(data), b.place(), ": ", op,
               ": its weights are computed or are inputs; make them parameters of the model");
  return data;
}

int64_t Translation::integer(unsigned i) const {
  expect((*this)[i].kind == Argument::Int, "argument ", i, " of ", op, " is not an integer");
  return arguments[i].integer;
}

double Translation::real(unsigned i) const {
  return (*this)[i].kind == Argument::Float ? arguments[i].real : static_cast<double>(integer(i));
}

int64_t Translation::width(unsigned i) const {
  const Sizes& sizes = b.bounds(tensor(i));
  return entry(sizes, sizes.size() - 1, "a dimension");
}

DType Translation::resultType() {
  const std::optional<DType> dtype = b[result()].dtype;
  if (!dtype) damaged("the result of ", op, " is not a tensor");
  return *dtype;
}

void translate(Translation& call) {
  static const Rules rules = [] {
    Rules all;
    addAtenRules(all);
    addCustomRules(all);
    addPortableRules(all);
    addQuantizedRules(all);
    return all;
  }();
  refuseUnless(!isForTraining(call.op), call.b.place(), ": ", call.op,
               " is a training operator, and vkc compiles inference alone; export the model's ",
               "forward pass, in eval() mode");
  if (const auto rule = rules.lookup(call.op)) return rule(call);
  call.finish(call.op, call.arguments);
}

}  // namespace vkc::executorch
