#include "compiler/bundle/method.h"

#include "llvm/Support/MathExtras.h"

namespace vkc::bundle {
namespace {

using vkb::SizeOpcode;

vkb::ElementType elementTypeOf(DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return vkb::ElementType::Bool;
    case DType::U8:
      return vkb::ElementType::Uint8;
    case DType::I3:
    case DType::I4:
    case DType::I5:
    case DType::I6:
    case DType::I7:
    case DType::I8:
      return vkb::ElementType::Int8;
    case DType::I16:
      return vkb::ElementType::Int16;
    case DType::I32:
      return vkb::ElementType::Int32;
    case DType::I64:
      return vkb::ElementType::Int64;
    case DType::F16:
      return vkb::ElementType::Float16;
    case DType::BF16:
    case DType::F32:
      return vkb::ElementType::Float32;
    case DType::F64:
      return vkb::ElementType::Float64;
  }
  llvm_unreachable("every type is handled");
}

}  // namespace

MethodBuilder::MethodBuilder(const Function& function) {
  method_.name = function.name;
  for (const Symbol& symbol : function.symbols) {
    vkb::SymbolT& out = *method_.symbols.emplace_back(std::make_unique<vkb::SymbolT>());
    out.name = symbol.name;
    out.min = narrow(symbol.range.min);
    out.max = narrow(symbol.range.max);
    out.input = symbol.input;
    out.from_data = symbol.fromData;
    out.position = symbol.position;
    out.scale = narrow(symbol.scale);
    out.offset = narrow(symbol.offset);
    if (symbol.value != nullptr) out.source = symbol.source.empty() ? symbol.name : symbol.source;
  }
  for (const Loop& loop : function.loops) {
    vkb::LoopT& out = *method_.loops.emplace_back(std::make_unique<vkb::LoopT>());
    out.trips = size(loop.trips);
    out.again = loop.again ? static_cast<int32_t>(*loop.again) : -1;
    out.limit = loop.limit;
    out.source = loop.source;
  }
  for (const Port& port : function.inputs) method_.inputs.push_back(tensor(port));
  for (const Port& port : function.outputs) method_.outputs.push_back(tensor(port));
  for (const Condition& condition : function.conditions) {
    vkb::ConditionT& out = *method_.conditions.emplace_back(std::make_unique<vkb::ConditionT>());
    out.size = size(condition.value);
    out.message = condition.message;
  }
  for (const Check& check : function.checks) method_.checks.push_back(check.message);
}

std::unique_ptr<vkb::TensorT> MethodBuilder::tensor(const Port& port) {
  auto tensor = std::make_unique<vkb::TensorT>();
  tensor->name = port.name;
  tensor->alias = port.alias;
  tensor->narrow = port.node->layout->narrow.has_value();
  tensor->is_image = port.isImage;
  tensor->type = elementTypeOf(port.dtype);
  for (const IntExpr& extent : port.node->shape) {
    tensor->shape.push_back(size(extent));
    tensor->max_shape.push_back(narrow(extent.max()));
  }
  return tensor;
}

uint32_t MethodBuilder::size(const IntExpr& expr) {
  const auto combine = [&](SizeOpcode opcode, std::optional<uint32_t>& total, uint32_t next) {
    total = total ? step(opcode, *total, next) : next;
  };
  std::optional<uint32_t> sum;
  for (const IntExpr::Term& term : expr.terms()) {
    std::optional<uint32_t> product;
    for (const AtomRef& factor : term.factors) combine(SizeOpcode::Mul, product, size(*factor));
    if (term.coefficient != 1) combine(SizeOpcode::Mul, product, constant(term.coefficient));
    combine(SizeOpcode::Add, sum, *product);
  }
  if (!sum || expr.offset() != 0) combine(SizeOpcode::Add, sum, constant(expr.offset()));
  return *sum;
}

uint32_t MethodBuilder::size(const Atom& atom) {
  if (atom.kind == Atom::Symbol) return step(SizeOpcode::Symbol, atom.id);
  if (atom.isLeaf()) llvm::report_fatal_error("a size depends on a coordinate");
  constexpr SizeOpcode kOpcodes[] = {SizeOpcode::FloorDiv, SizeOpcode::Mod, SizeOpcode::Min,
                                     SizeOpcode::Max};
  const uint32_t a = size(atom.a);
  return step(kOpcodes[atom.kind - Atom::FloorDiv], a, size(atom.b));
}

uint32_t MethodBuilder::constant(int64_t value) {
  return step(SizeOpcode::Constant, narrow(value));
}

uint32_t MethodBuilder::step(SizeOpcode opcode, int32_t a, int32_t b) {
  const auto [entry, isNew] = steps_.try_emplace({opcode, a, b}, method_.sizes.size());
  if (isNew) method_.sizes.emplace_back(opcode, a, b);
  return entry->second;
}

int32_t MethodBuilder::narrow(int64_t value) {
  if (!llvm::isInt<32>(value)) tooLarge_ = value;
  return static_cast<int32_t>(value);
}

Expected<vkb::MethodT> MethodBuilder::finish() {
  if (tooLarge_) {
    return fail("method '", method_.name, "' has the size or bound ", *tooLarge_,
                ", which does not fit 32 bits; export it with smaller bounds");
  }
  return std::move(method_);
}

}  // namespace vkc::bundle
