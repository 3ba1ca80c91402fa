#include "tests/support/random_graph.h"

#include <cmath>
#include <numeric>

#include "compiler/ir/core/half.h"
#include "compiler/ir/core/random_tensor.h"
#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"
#include "tests/support/random.h"

namespace vkc {
namespace {

using enum ExprKind;

constexpr int64_t kMaxElements = 3000;
constexpr unsigned kMaxGraphRank = 5;

Expr call(ExprKind op, const Expr& x) { return apply(op, {x}); }
Expr call(ExprKind op, const Expr& x, double y) { return apply(op, {x, floatLiteral(y)}); }

/// Each operator makes a node from `x`, or none if `x` does not suit it.
class GraphBuilder {
 public:
  GraphBuilder(Module& module, uint32_t seed)
      : states_(module.states), function_(module.functions[0]), random_(seed) {}

  void build(unsigned operators, bool dynamic) {
    Shape shape;
    for (int64_t rank = random_.between(1, 4); rank > 0; --rank) {
      shape.push_back(randomExtent());
      if (!dynamic || !(random_.oneIn(2) || (rank == 1 && function_.symbols.empty()))) continue;
      unsigned id = function_.symbols.size();
      Range range{2, random_.between(5, 9)};
      function_.symbols.push_back({.name = concat('s', id),
                                   .range = range,
                                   .position = static_cast<unsigned>(shape.size() - 1)});
      shape.back() = IntExpr::symbol(id, range);
    }
    pool_.push_back(input(DType::F32, shape));

    using G = GraphBuilder;
    while (pool_.size() <= operators) {
      auto make = random_.pick({&G::unary,   &G::unary,     &G::binary, &G::binary,   &G::binary,
                                &G::permute, &G::slice,     &G::pad,    &G::reshape,  &G::reshape,
                                &G::repeat,  &G::cat,       &G::gather, &G::reduce,   &G::reduce,
                                &G::matmul,  &G::matmul,    &G::gram,   &G::convolve, &G::convolve,
                                &G::pool,    &G::normalize, &G::scan,   &G::attend,   &G::scatter,
                                &G::state});
      Node* x = random_.oneIn(3) ? pool_[random_.below(pool_.size())] : pool_.back();
      std::optional<Node> node = (this->*make)(x);
      if (node && node->rank() <= kMaxGraphRank &&
          elementCount(node->shape).max() <= kMaxElements) {
        pool_.push_back(function_.add(std::move(*node)));
      }
    }
    for (unsigned state = 0; state < states_.size(); ++state) {
      function_.stateUpdates.push_back({state, partner(states_[state].shape)});
    }
    std::vector<std::vector<Node*>> users = function_.users();
    for (Node* node : pool_) {
      if (!users[node->id].empty() && !random_.oneIn(12)) continue;
      function_.outputs.push_back({concat("output", function_.outputs.size()), DType::F32, node});
    }
  }

 private:
  using Made = std::optional<Node>;

  int64_t randomExtent() { return random_.pick({1, 2, 3, 3, 4, 5, 6, 7, 8, 9}); }

  Node* input(DType dtype, Shape shape) {
    unsigned index = function_.inputs.size();
    Node* node = function_.add(
        {.primitive = Primitive::Input, .dtype = dtype, .shape = std::move(shape), .index = index});
    function_.inputs.push_back({concat('x', index), dtype, node});
    return node;
  }

  Node* weight(const Shape& shape) {
    return function_.add(makeConstant(randomTensor(DType::F32, maxExtents(shape), random_.seed())));
  }

  /// A node of this shape: one that exists if there is any, or else a new input or weight.
  Node* partner(const Shape& shape) {
    std::vector<Node*> matches = pool_;
    llvm::erase_if(matches, [&](const Node* node) { return node->shape != shape; });
    if (!matches.empty()) return matches[random_.below(matches.size())];
    return random_.oneIn(2) ? input(DType::F32, shape) : weight(shape);
  }

  /// A Map that reads `x` with one axis given another extent and index.
  template <typename Read>
  Made alongAxis(Node* x, unsigned axis, const IntExpr& extent, Read read) {
    Shape shape = x->shape;
    shape[axis] = extent;
    const Indices at = coordinatesOf(shape);
    auto loadAt = [&](Node* source, const IntExpr& index, std::vector<Expr> lookups = {}) {
      Indices indices = at;
      indices[axis] = index;
      return load(source, indices, std::move(lookups));
    };
    return makeMap(shape, read(at[axis], loadAt));
  }

  /// Later operators read or overwrite it, and any node of its shape may be its next value.
  Made state(Node* x) {
    if (!isStatic(x->shape)) return {};
    states_.push_back({.name = concat("state", states_.size()),
                       .shape = x->shape,
                       .initial = randomTensor(DType::F32, maxExtents(x->shape), random_.seed())});
    return Node{.primitive = Primitive::State,
                .shape = x->shape,
                .index = static_cast<unsigned>(states_.size() - 1)};
  }

  Made unary(Node* x) {
    Expr value = loadInPlace(x);
    Expr positive = call(Add, call(Abs, value), 0.5);
    return makeMap(
        x->shape,
        random_.pick({call(Neg, value), call(Max, value, 0), call(Cos, value), call(Tanh, value),
                      call(Sigmoid, value), call(Erf, value), call(Exp, call(Tanh, value)),
                      call(Min, call(Max, value, 0.25), 2), call(Log, positive),
                      call(Rsqrt, positive), call(Add, value, 0.5), call(Mul, value, -0.75)}));
  }

  Made binary(Node* x) {
    Shape shape = x->shape;
    if (random_.oneIn(2)) {
      shape.erase(shape.begin(), shape.begin() + random_.between(0, x->rank()));
      for (IntExpr& extent : shape) extent = random_.oneIn(3) ? 1 : extent;
    }
    Expr a = loadInPlace(x);
    Expr b = load(partner(shape), broadcastIndices(coordinatesOf(x->shape), shape));
    return makeMap(
        x->shape, random_.pick({a + b, b - a, a * call(Tanh, b), apply(Max, {a, b}),
                                a / call(Sigmoid, call(Abs, b)), select(apply(Lt, {a, b}), a, b)}));
  }

  std::vector<unsigned> shuffledAxes(const Node* x) {
    std::vector<unsigned> axes(x->rank());
    std::iota(axes.begin(), axes.end(), 0);
    random_.shuffle(axes);
    return axes;
  }

  std::vector<unsigned> someAxes(const Node* x) {
    std::vector<unsigned> axes = shuffledAxes(x);
    axes.resize(random_.oneIn(2) ? 1 : random_.between(1, x->rank()));
    llvm::sort(axes);
    return axes;
  }

  Made permute(Node* x) {
    Shape shape;
    Indices indices(x->rank());
    for (unsigned axis : shuffledAxes(x)) {
      indices[axis] = IntExpr::coordinate(shape.size(), x->shape[axis]);
      shape.push_back(x->shape[axis]);
    }
    return makeMap(shape, load(x, indices));
  }

  Made slice(Node* x) {
    if (x->rank() == 0) return {};
    unsigned axis = random_.below(x->rank());
    const IntExpr extent = x->shape[axis];
    int64_t start = random_.between(0, std::max<int64_t>(extent.range().min - 1, 0));
    int64_t step = random_.pick({1, 1, 2});
    bool flipped = random_.oneIn(4);
    return alongAxis(x, axis, ceilDiv(extent - start, step), [&](const IntExpr& i, auto loadAt) {
      return loadAt(x, flipped ? extent - 1 - start - i * step : start + i * step);
    });
  }

  Made pad(Node* x) {
    if (x->rank() == 0) return {};
    unsigned axis = random_.below(x->rank());
    const IntExpr extent = x->shape[axis];
    int64_t before = random_.between(0, 4);
    IntExpr padded = extent + before + random_.between(0, 2);
    return alongAxis(x, axis, padded, [&](const IntExpr& i, auto loadAt) {
      if (random_.oneIn(3)) return loadAt(x, max(min(i - before, extent - 1), 0));
      return select(inRange(i - before, extent), loadAt(x, i - before),
                    floatLiteral(random_.pick({0.0, 1.5})));
    });
  }

  Made reshape(Node* x) {
    Shape shape = x->shape;
    unsigned axis = random_.below(x->rank() + 1);
    if (axis + 1 < x->rank() && !random_.oneIn(3)) {
      shape[axis] = shape[axis] * shape[axis + 1];
      shape.erase(shape.begin() + axis + 1);
    }
    int64_t factor = random_.pick({2, 3, 4});
    if (axis < shape.size() && mod(shape[axis], factor) == 0) {
      shape[axis] = floorDiv(shape[axis], factor);
      shape.insert(shape.begin() + axis + random_.below(2), factor);
    }
    if (shape == x->shape) shape.insert(shape.begin() + axis, 1);
    return makeMap(shape, load(x, reshapeIndices(coordinatesOf(shape), shape, x->shape)));
  }

  Made repeat(Node* x) {
    if (x->rank() == 0) return makeMap({randomExtent()}, loadInPlace(x));
    unsigned axis = random_.below(x->rank());
    int64_t times = random_.between(2, 3);
    return alongAxis(x, axis, x->shape[axis] * times, [&](const IntExpr& i, auto loadAt) {
      return loadAt(x, random_.oneIn(2) ? mod(i, x->shape[axis]) : floorDiv(i, times));
    });
  }

  Made cat(Node* x) {
    if (x->rank() == 0) return {};
    unsigned axis = random_.below(x->rank());
    Shape shape = x->shape;
    if (random_.oneIn(2)) shape[axis] = randomExtent();
    Node* y = partner(shape);
    const IntExpr split = x->shape[axis];
    return alongAxis(x, axis, split + shape[axis], [&](const IntExpr& i, auto loadAt) {
      return select(nonNegative(i - split), loadAt(y, i - split), loadAt(x, i));
    });
  }

  Made gather(Node* x) {
    if (x->rank() == 0) return {};
    unsigned axis = random_.below(x->rank());
    Node* ids = input(DType::I32, {randomExtent()});
    return alongAxis(x, axis, ids->shape[0], [&](const IntExpr& i, auto loadAt) {
      return loadAt(x, IntExpr::lookup(0, x->shape[axis]), {load(ids, {i})});
    });
  }

  Made reduce(Node* x) {
    if (x->rank() == 0) return {};
    std::vector<unsigned> axes = someAxes(x);
    bool keepsAxes = random_.oneIn(2);
    Shape shape;
    Shape inner;
    Indices indices(x->rank());
    for (unsigned axis = 0; axis < x->rank(); ++axis) {
      bool reduced = llvm::is_contained(axes, axis);
      if (!reduced) indices[axis] = IntExpr::coordinate(shape.size(), x->shape[axis]);
      if (!reduced || keepsAxes) shape.push_back(reduced ? 1 : x->shape[axis]);
    }
    for (unsigned axis : axes) {
      indices[axis] = IntExpr::coordinate(shape.size() + inner.size(), x->shape[axis]);
      inner.push_back(x->shape[axis]);
    }
    Node node = makeNode(Primitive::Reduce, ScalarType::Float, shape, inner, {load(x, indices)});
    node.combiner = random_.pick({Combiner::Sum, Combiner::Max, Combiner::Min});
    if (node.combiner == Combiner::Sum) {
      node.result = node.result / call(ToFloat, indexValue(elementCount(inner)));
    }
    return node;
  }

  static Node contraction(const Shape& shape, const Shape& inner, const Expr& a, const Expr& b) {
    Node node = makeNode(Primitive::Contract, ScalarType::Float, shape, inner, {a, b});
    node.result = call(Mul, node.result, 1 / std::sqrt(elementCount(inner).max()));
    return node;
  }

  Made matmul(Node* x) {
    if (x->rank() == 0) return {};
    Shape shape = x->shape;
    shape.back() = random_.pick({1, 3, 4, 7, 13, 16});
    Indices left = coordinatesOf(shape);
    IntExpr column = left.back();
    left.back() = IntExpr::coordinate(x->rank(), x->shape.back());
    Expr right = random_.oneIn(2)
                     ? load(weight({shape.back(), x->shape.back()}), {column, left.back()})
                     : load(partner({x->shape.back(), shape.back()}), {left.back(), column});
    return contraction(shape, {x->shape.back()}, load(x, left), right);
  }

  /// A batch of products of two activations.
  Made gram(Node* x) {
    unsigned rank = x->rank();
    if (rank < 2) return {};
    Shape shape = x->shape;
    shape.back() = shape[rank - 2];
    Indices left = coordinatesOf(shape);
    Indices right = left;
    right[rank - 2] = right.back();
    left.back() = right.back() = IntExpr::coordinate(rank, x->shape.back());
    return contraction(shape, {x->shape.back()}, load(x, left),
                       call(Tanh, load(partner(x->shape), right)));
  }

  /// A padded window over the last two axes of `x`.
  struct Window {
    Shape shape;
    Shape inner;
    Indices indices;
    Expr inside = boolLiteral(true);
  };

  Window window(const Node* x) {
    const unsigned rank = x->rank();
    Window window{.shape = x->shape, .indices = coordinatesOf(x->shape)};
    for (unsigned axis = rank - 2; axis < rank; ++axis) {
      int64_t size = random_.pick({1, 3, 3});
      int64_t stride = random_.pick({1, 1, 2});
      window.shape[axis] = ceilDiv(x->shape[axis], stride);
      window.indices[axis] = IntExpr::coordinate(axis, window.shape[axis]) * stride - size / 2 +
                             IntExpr::coordinate(rank + window.inner.size(), size);
      window.inner.emplace_back(size);
      window.inside = apply(And, {window.inside, inRange(window.indices[axis], x->shape[axis])});
    }
    return window;
  }

  Made convolve(Node* x) {
    const unsigned rank = x->rank();
    if (rank < 3 || !x->shape[rank - 3].isConstant()) return {};
    const int64_t channels = x->shape[rank - 3].offset();
    const int64_t groups = random_.pick<int64_t>({1, 1, channels, 2 - channels % 2});
    const int64_t outputsInGroup = random_.pick({1, 1, 3, 4, 6});
    Window w = window(x);
    w.shape[rank - 3] = groups * outputsInGroup;
    w.inner.emplace_back(channels / groups);
    IntExpr output = IntExpr::coordinate(rank - 3, w.shape[rank - 3]);
    Indices taps = coordinatesOf(w.inner, rank);
    w.indices[rank - 3] = floorDiv(output, outputsInGroup) * w.inner[2] + taps[2];
    Node* filter = weight({w.shape[rank - 3], w.inner[2], w.inner[0], w.inner[1]});
    return contraction(w.shape, w.inner, select(w.inside, load(x, w.indices), floatLiteral(0)),
                       load(filter, {output, taps[2], taps[0], taps[1]}));
  }

  Made pool(Node* x) {
    if (x->rank() < 2) return {};
    Window w = window(x);
    Node node = makeNode(Primitive::Reduce, ScalarType::Float, w.shape, w.inner,
                         {select(w.inside, load(x, w.indices), floatLiteral(-INFINITY))});
    node.combiner = Combiner::Max;
    return node;
  }

  Made normalize(Node* x) {
    if (x->rank() == 0) return {};
    Node node = makeNode(Primitive::Normalize, ScalarType::Float, x->shape, {}, {loadInPlace(x)});
    node.axes = someAxes(x);
    node.normalizer = static_cast<Normalizer>(random_.below(4));
    // Large, so that a row of nearly equal values does not magnify their rounding.
    if (node.normalizer >= Normalizer::Standardize) node.epsilon = 0.125;
    return node;
  }

  Made scan(Node* x) {
    if (x->rank() == 0) return {};
    Node node = makeNode(Primitive::Scan, ScalarType::Float, x->shape, {}, {loadInPlace(x)});
    node.axes = {random_.below(x->rank())};
    node.combiner = random_.pick({Combiner::Sum, Combiner::Max});
    return node;
  }

  Made attend(Node* x) {
    const unsigned rank = x->rank();
    if (rank < 2) return {};
    Shape inner = {x->shape[rank - 2], x->shape[rank - 1]};
    Indices query = coordinatesOf(x->shape);
    Indices value = query;
    query.back() = IntExpr::coordinate(rank + 1, inner[1]);
    Indices key = query;
    key[rank - 2] = value[rank - 2] = IntExpr::coordinate(rank, inner[0]);
    Node node = makeNode(Primitive::Attention, ScalarType::Float, x->shape, inner,
                         {load(x, query), call(Tanh, load(partner(x->shape), key)),
                          load(partner(x->shape), value), floatLiteral(0)});
    node.scale = 0.25;
    if (random_.oneIn(2)) node.visibleKeys = query[rank - 2] + 1;
    return node;
  }

  Made scatter(Node* x) {
    if (x->rank() == 0) return {};
    unsigned axis = random_.below(x->rank());
    Shape inner = x->shape;
    inner[axis] = randomExtent();
    Indices at = coordinatesOf(inner, x->rank());
    Expr update = load(partner(inner), at);
    Expr id = load(input(DType::I32, {inner[axis]}), {at[axis]});
    at[axis] = IntExpr::lookup(0, x->shape[axis]);
    return makeNode(
        Primitive::Scatter, ScalarType::Float, x->shape, inner,
        {load(x, at, {id}), random_.oneIn(2) ? update : accumulator(ScalarType::Float) + update});
  }

  std::vector<State>& states_;
  Function& function_;
  Random random_;
  /// The first input, and each operator's result.
  std::vector<Node*> pool_;
};

}  // namespace

Module randomGraph(uint32_t seed, unsigned operators, bool dynamic) {
  Module module;
  module.functions.emplace_back().name = "forward";
  GraphBuilder(module, seed).build(operators, dynamic);
  return module;
}

int64_t valueAt(const IntExpr& extent, double fraction) {
  return extent.evaluate([&](const Atom& symbol) {
    const auto [least, most] = symbol.range;
    return least + std::llround(fraction * static_cast<double>(most - least));
  });
}

std::vector<Tensor> randomInputs(const Function& function, uint32_t seed, double fraction) {
  Random random(seed);
  std::vector<Tensor> inputs;
  for (const Port& port : function.inputs) {
    std::vector<int64_t> shape;
    for (const IntExpr& extent : port.node->shape) {
      shape.push_back(valueAt(extent, fraction));
    }
    Tensor& input = inputs.emplace_back(randomTensor(port.dtype, shape, random.seed()));
    for (int64_t i = 0; i < input.elementCount(); ++i) {
      input.set(i, fromF16(toF16(static_cast<float>(input.get(i)))));
    }
  }
  for (const Symbol& symbol : function.symbols) {
    if (!symbol.fromData) continue;
    int64_t value = valueAt(IntExpr::symbol(0, symbol.range), fraction);
    inputs[symbol.input].set(symbol.position, static_cast<double>(value));
  }
  return inputs;
}

}  // namespace vkc
