#include "compiler/ir/evaluator/expr_program.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "llvm/ADT/STLExtras.h"

namespace vkc {
namespace {

/// The step that sets each element of `out` to `function` of the matching elements of `in`.
template <typename Out, typename Function, typename... In>
auto elementwise(Out* out, Function function, const In*... in) {
  return [=](int64_t count) {
    for (int64_t i = 0; i < count; ++i) out[i] = function(in[i]...);
  };
}

int64_t floorQuotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

int64_t floorRemainder(int64_t a, int64_t b) { return b == 0 ? 0 : a - floorQuotient(a, b) * b; }

}  // namespace

ExprProgram::ExprProgram(const Expr& root, ArrayRef<unsigned> axes, const Environment& environment)
    : environment_(environment) {
  int64_t stride = 1;
  for (unsigned axis : llvm::reverse(axes)) {
    coordinates_.push_back({axis, environment.extents[axis], stride});
    stride *= environment.extents[axis];
  }
  result_ = compile(root);
}

int64_t* ExprProgram::newIntegers(int64_t initial) {
  integers_.emplace_back().fill(initial);
  return integers_.back().data();
}

Cell* ExprProgram::newValues(Cell initial) {
  values_.emplace_back().fill(initial);
  return values_.back().data();
}

const int64_t* ExprProgram::compile(const IntExpr& index, const ExprNode& holder) {
  if (const Atom* atom = index.asAtom()) return compile(*atom, holder);
  const int64_t* sum = newIntegers(index.offset());
  for (const IntExpr::Term& term : index.terms()) {
    const int64_t* product = compile(*term.factors.front(), holder);
    for (const AtomRef& factor : llvm::drop_begin(term.factors)) {
      const int64_t* right = compile(*factor, holder);
      int64_t* out = newIntegers();
      steps_.emplace_back(elementwise(out, std::multiplies<>(), product, right));
      product = out;
    }
    int64_t* out = newIntegers();
    auto addTerm = [scale = term.coefficient](int64_t a, int64_t b) { return a + scale * b; };
    steps_.emplace_back(elementwise(out, addTerm, sum, product));
    sum = out;
  }
  return sum;
}

const int64_t* ExprProgram::compile(const Atom& atom, const ExprNode& holder) {
  if (atom.kind == Atom::Symbol) return newIntegers(environment_.symbols[atom.id]);
  if (atom.kind == Atom::Coordinate) {
    auto found = llvm::find_if(coordinates_, [&](const auto& c) { return c.axis == atom.id; });
    if (found == coordinates_.end()) return newIntegers();
    if (found->values == nullptr) found->values = newIntegers();
    return found->values;
  }
  if (const int64_t* known = compiledAtoms_.lookup(&atom)) return known;

  const int64_t* a = compile(atom.a, holder);
  const int64_t* b = atom.kind == Atom::Lookup ? nullptr : compile(atom.b, holder);
  int64_t* out = newIntegers();
  auto addStep = [&](auto function) { steps_.emplace_back(elementwise(out, function, a, b)); };
  if (atom.kind == Atom::Lookup) {
    auto clamp = [](Cell index, int64_t extent) {
      return std::max<int64_t>(std::min(integerIn(index), extent - 1), 0);
    };
    const Cell* index = compile(holder.operands[atom.id]);
    steps_.emplace_back(elementwise(out, clamp, index, a));
  } else if (atom.kind == Atom::FloorDiv) {
    addStep([](int64_t x, int64_t y) { return floorQuotient(x, y); });
  } else if (atom.kind == Atom::Mod) {
    addStep([](int64_t x, int64_t y) { return floorRemainder(x, y); });
  } else if (atom.kind == Atom::Min) {
    addStep([](int64_t x, int64_t y) { return std::min(x, y); });
  } else {
    addStep([](int64_t x, int64_t y) { return std::max(x, y); });
  }
  // A lookup means something else in each expression that holds it.
  if (!atom.hasLookups) compiledAtoms_[&atom] = out;
  return out;
}

const Cell* ExprProgram::compileLoad(const ExprNode& load) {
  Tensor source = environment_.valueOf(*load.source);
  const int64_t* position = newIntegers();
  for (size_t axis = 0; axis < load.indices.size(); ++axis) {
    const int64_t* index = compile(load.indices[axis], load);
    auto descend = [extent = source.shape()[axis]](int64_t outer, int64_t i) -> int64_t {
      return (outer | i) < 0 || i >= extent ? -1 : outer * extent + i;
    };
    int64_t* next = newIntegers();
    steps_.emplace_back(elementwise(next, descend, position, index));
    position = next;
  }
  lastLoadPositions_ = position;

  Cell* out = newValues();
  auto addRead = [&](auto read) {
    auto guarded = [read, outside = load.type == ScalarType::Float ? NAN : 0.0](int64_t at) {
      return at < 0 ? outside : read(at);
    };
    steps_.emplace_back(elementwise(out, guarded, position));
  };
  if (source.dtype() == DType::F32) {
    addRead([source, bytes = source.bytes().data()](int64_t at) -> double {
      float value = 0;
      std::memcpy(&value, bytes + at * sizeof value, sizeof value);
      return value;
    });
  } else if (source.dtype() == DType::F64) {
    addRead([source](int64_t at) -> double { return static_cast<float>(source.get(at)); });
  } else if (load.type == ScalarType::Int) {
    addRead([source](int64_t at) { return integerCell(source.getInteger(at)); });
  } else {
    addRead([source](int64_t at) { return source.get(at); });
  }
  return out;
}

const Cell* ExprProgram::compileScalarOp(const ExprNode& op) {
  const Cell* a = compile(op.operands.front());
  const Cell* b = compile(op.operands.back());
  Cell* out = newValues();
  ScalarType type = op.operands.front()->type;
  // Weights are scaled and shifted by the billion, so these avoid a call for each element.
  auto addFloatStep = [&](auto function) {
    auto rounded = [function](double x, double y) { return static_cast<float>(function(x, y)); };
    steps_.emplace_back(elementwise(out, rounded, a, b));
  };
  if (type == ScalarType::Float && op.kind == ExprKind::Add) {
    addFloatStep(std::plus<>());
  } else if (type == ScalarType::Float && op.kind == ExprKind::Mul) {
    addFloatStep(std::multiplies<>());
  } else {
    auto call = [kind = op.kind, type, bits = environment_.integerBits](Cell x, Cell y) {
      return evaluateCell(kind, type, bits, x, y);
    };
    steps_.emplace_back(elementwise(out, call, a, b));
  }
  return out;
}

const Cell* ExprProgram::compile(const Expr& expr) {
  if (const Cell* known = compiledExprs_.lookup(expr.get())) return known;
  const Cell* result = nullptr;
  if (expr->kind == ExprKind::Literal) {
    result = newValues(cellOf(expr->type, expr->value));
  } else if (expr->kind == ExprKind::Accumulator) {
    const auto number = static_cast<size_t>(expr->value);
    while (accumulators_.size() <= number) accumulators_.push_back(newValues());
    result = accumulators_[number];
  } else if (expr->kind == ExprKind::Load) {
    result = compileLoad(*expr.get());
  } else if (isScalarOp(expr->kind)) {
    result = compileScalarOp(*expr.get());
  } else if (expr->kind == ExprKind::Select) {
    const Cell* condition = compile(expr->operands[0]);
    const Cell* whenTrue = compile(expr->operands[1]);
    const Cell* whenFalse = compile(expr->operands[2]);
    Cell* out = newValues();
    auto choose = [](Cell c, Cell x, Cell y) { return c != 0 ? x : y; };
    steps_.emplace_back(elementwise(out, choose, condition, whenTrue, whenFalse));
    result = out;
  } else {
    const int64_t* index = compile(expr->indices[0], *expr.get());
    Cell* out = newValues();
    auto value = [isTest = expr->kind == ExprKind::NonNegative](int64_t i) {
      return isTest ? static_cast<Cell>(i >= 0) : integerCell(i);
    };
    steps_.emplace_back(elementwise(out, value, index));
    result = out;
  }
  compiledExprs_[expr.get()] = result;
  return result;
}

void ExprProgram::runBlock(int64_t first, int64_t count) {
  for (const Coordinate& coordinate : coordinates_) {
    int64_t* values = coordinate.values;
    if (values == nullptr) continue;
    const int64_t stride = coordinate.stride;
    const int64_t extent = coordinate.extent;
    int64_t value = first / stride % extent;
    int64_t repeats = stride - first % stride;
    for (int64_t i = 0; i < count; ++i) {
      values[i] = value;
      if (--repeats > 0) continue;
      repeats = stride;
      value = value + 1 == extent ? 0 : value + 1;
    }
  }
  for (const Step& step : steps_) step(count);
}

void ExprProgram::run(int64_t first, llvm::MutableArrayRef<Cell> out,
                      ArrayRef<const Cell*> accumulators) {
  const auto total = static_cast<int64_t>(out.size());
  for (int64_t done = 0; done < total; done += kBlock) {
    int64_t count = std::min(kBlock, total - done);
    for (auto [all, block] : llvm::zip(accumulators, accumulators_)) {
      std::copy_n(all + done, count, block);
    }
    runBlock(first + done, count);
    std::copy_n(result_, count, out.data() + done);
  }
}

void ExprProgram::locate(int64_t first, llvm::MutableArrayRef<int64_t> out) {
  const auto total = static_cast<int64_t>(out.size());
  for (int64_t done = 0; done < total; done += kBlock) {
    int64_t count = std::min(kBlock, total - done);
    runBlock(first + done, count);
    std::copy_n(lastLoadPositions_, count, out.data() + done);
  }
}

}  // namespace vkc
