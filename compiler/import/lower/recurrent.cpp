// One layer of an LSTM, a GRU or a plain RNN, in one direction or both, as a loop over time.
//
//   y, h, c? = vkc.recurrent(cell, x, [h, c?], w_ih, w_hh, b_ih?, b_hh?, w_hr?, lengths?, reverse)
//
// x is [time, batch, features] and y is [time, direction, batch, hidden]. The states and weights
// have the direction first, and their gates are in PyTorch's order. The second of two directions
// runs backward, and so does the only one with `reverse`. Past its length, a sequence keeps its
// state and gives zeros.

#include "compiler/import/operator_table.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace vkc::lowering {
namespace {

Expr sigmoid(const Expr& x) { return unary(ExprKind::Sigmoid, x); }
Expr tanh(const Expr& x) { return unary(ExprKind::Tanh, x); }

class Layer {
 public:
  Layer(Builder& b, const Arguments& args)
      : b_(b),
        cell_(args.text(0)),
        x_(args.tensor(1)),
        firsts_(args.tensors(2)),
        hiddenWeight_(args.tensor(4)),
        hiddenBias_(args.optionalTensor(6)),
        projection_(args.optionalTensor(7)),
        lengths_(args.optionalTensor(8)),
        reverse_(args.flag(9)) {
    const int gates = llvm::StringSwitch<int>(cell_)
                          .Case("lstm", 4)
                          .Cases("gru", "gru_reset_first", 3)
                          .Cases("tanh", "relu", 1)
                          .Default(0);
    refuseUnless(
        gates > 0 && firsts_.size() == (gates == 4 ? 2U : 1U) && x_.type() == ScalarType::Float,
        "there is no cell '", cell_, "' with these states and this type");
    const IntExpr directions = hiddenWeight_.extent(0);
    refuseUnless(directions == 1 || directions == 2, "it has ", directions, " directions");
    width_ = firsts_.back().extent(2);
    const IntExpr columns = width_ * gates;
    const IntExpr output = projection_ ? projection_.extent(1) : width_;
    const Value weight = args.tensor(3);
    const Value bias = args.optionalTensor(5);
    b.requireShape(weight, {directions, columns, x_.extent(2)});
    b.requireShape(hiddenWeight_, {directions, columns, output});
    b.requireShape(firsts_.front(), {directions, x_.extent(1), output});
    b.requireShape(firsts_.back(), {directions, x_.extent(1), width_});
    if (projection_) b.requireShape(projection_, {directions, output, width_});
    for (const Value& each : {bias, hiddenBias_}) {
      if (each) b.requireShape(each, {directions, columns});
    }
    if (lengths_) checkLengths();

    // The inputs' share of the gates needs no loop.
    const Space space({x_.extent(0), directions, x_.extent(1), columns}, {x_.extent(2)});
    const Indices& at = space.outer;
    Expr sum = accumulator(ScalarType::Float);
    if (bias) sum = sum + bias.at({at[1], at[3]});
    inputs_ = b.contract(x_.dtype, space, x_.at({at[0], at[2], space.inner[0]}),
                         weight.at({at[1], at[3], space.inner[0]}), sum);
  }

  Results run() {
    const IntExpr& steps = x_.extent(0);
    Results results(firsts_.begin(), firsts_.end());
    if (steps == 1) {
      results = step(intLiteral(0), results);
      const Value& only = results.front().tensor;
      results.emplace_back(b_.reshape(only, joined(steps, only.shape())));
    } else {
      Regions& regions = b_.regions();
      results = regions.beginLoop(steps, {}, results);
      results = step(regions.trips().back(), results);
      results = regions.endLoop(results, {}, results.front().tensor);
    }
    results.back() = inOrderOfTime(results.back().tensor);
    std::rotate(results.begin(), results.end() - 1, results.end());
    return results;
  }

 private:
  void checkLengths() {
    b_.requireShape(lengths_, {x_.extent(1)});
    b_.check(
        lengths_.shape(),
        [&](const Indices& at) {
          return (lengths_.at(at) < 0) | (lengths_.at(at) > indexValue(x_.extent(0)));
        },
        "a sequence's length is out of range");
  }

  /// 1 for the direction that runs backward, and else 0.
  IntExpr isBackward(const IntExpr& direction) const {
    return hiddenWeight_.extent(0) == 2 ? direction : IntExpr(reverse_ ? 1 : 0);
  }

  Expr lengthOf(const IntExpr& sequence) const {
    return lengths_ ? toInt(lengths_.at({sequence})) : indexValue(x_.extent(0));
  }

  /// `x` at the time of a step, or at the step of a time. `at` is [direction, batch, column].
  Expr atMirrored(const Value& x, const Expr& number, const Indices& at) const {
    Lookups lookups;
    const IntExpr place = lookups.index(
        select(nonNegative(isBackward(at[0]) - 1), lengthOf(at[1]) - 1 - number, number),
        x_.extent(0));
    return x.at(joined(place, at), lookups.operands);
  }

  /// `count` of the hidden weights' columns from `first`, applied to `h`.
  Value multiply(const Value& h, const IntExpr& first, const IntExpr& count, bool addsInputs) {
    const Space space(replaced(h.shape(), 2, count), {h.extent(2)});
    const Indices at = replaced(space.outer, 2, space.outer[2] + first);
    Expr sum = accumulator(ScalarType::Float);
    if (hiddenBias_) sum = sum + hiddenBias_.at({at[0], at[2]});
    if (addsInputs) sum = sum + atMirrored(inputs_, step_, at);
    return b_.contract(x_.dtype, space, h.at({at[0], at[1], space.inner[0]}),
                       hiddenWeight_.at({at[0], at[2], space.inner[0]}), sum);
  }

  Indices inGate(int64_t gate, const Indices& at) const {
    return replaced(at, 2, at[2] + width_ * gate);
  }

  Value pointwise(llvm::function_ref<Expr(const Indices&)> element) {
    return b_.map(x_.dtype, firsts_.back().shape(), element);
  }

  Results lstm(const Value& h, const Value& c) {
    const Value sums = multiply(h, 0, width_ * 4, /*addsInputs=*/true);
    // The forget gate takes in the old memory. So nothing after the product reads a state, and the
    // new ones are all written at once.
    const Value gates = b_.map(x_.dtype, sums.shape(), [&](const Indices& at) {
      const Expr sum = sums.at(at);
      return where(inRange(at[2] - width_, width_), sigmoid(sum) * c.at(inGate(-1, at)), sum);
    });
    const auto memoryAt = [&](const Indices& at) {
      return gates.at(inGate(1, at)) + sigmoid(gates.at(at)) * tanh(gates.at(inGate(2, at)));
    };
    const Value memory = pointwise(memoryAt);
    const Value output = pointwise(
        [&](const Indices& at) { return sigmoid(gates.at(inGate(3, at))) * tanh(memoryAt(at)); });
    if (!projection_) return {output, memory};
    const Space space(h.shape(), {width_});
    const Indices& at = space.outer;
    return {b_.contract(x_.dtype, space, output.at({at[0], at[1], space.inner[0]}),
                        projection_.at({at[0], at[2], space.inner[0]})),
            memory};
  }

  Value gru(const Value& h) {
    const Value products = multiply(h, 0, width_ * 3, /*addsInputs=*/false);
    return pointwise([&](const Indices& at) {
      const auto input = [&](int gate) { return atMirrored(inputs_, step_, inGate(gate, at)); };
      const auto product = [&](int gate) { return products.at(inGate(gate, at)); };
      const Expr fresh = tanh(input(2) + sigmoid(input(0) + product(0)) * product(2));
      return fresh + sigmoid(input(1) + product(1)) * (h.at(at) - fresh);
    });
  }

  /// As the GRU was first published, and as ONNX has it by default.
  Value gruResetFirst(const Value& h) {
    const Value gates = multiply(h, 0, width_ * 2, /*addsInputs=*/true);
    const Value reset =
        pointwise([&](const Indices& at) { return sigmoid(gates.at(at)) * h.at(at); });
    const Value sums = multiply(reset, width_ * 2, width_, /*addsInputs=*/true);
    return pointwise([&](const Indices& at) {
      const Expr fresh = tanh(sums.at(at));
      return fresh + sigmoid(gates.at(inGate(1, at))) * (h.at(at) - fresh);
    });
  }

  Value plain(const Value& h) {
    const Value sums = multiply(h, 0, width_, /*addsInputs=*/true);
    return pointwise([&](const Indices& at) {
      return cell_ == "tanh" ? tanh(sums.at(at)) : maximum(sums.at(at), 0);
    });
  }

  Results step(const Expr& number, const Results& states) {
    step_ = number;
    const Value& h = states.front().tensor;
    Results nexts = cell_ == "lstm"              ? lstm(h, states.back().tensor)
                    : cell_ == "gru"             ? Results{gru(h)}
                    : cell_ == "gru_reset_first" ? Results{gruResetFirst(h)}
                                                 : Results{plain(h)};
    for (size_t i = 0; lengths_ && i < nexts.size(); ++i) {
      const Value next = nexts[i].tensor;
      nexts[i] = b_.map(x_.dtype, next.shape(), [&](const Indices& at) {
        return where(number < lengthOf(at[1]), next.at(at), states[i].tensor.at(at));
      });
    }
    return nexts;
  }

  Value inOrderOfTime(const Value& steps) {
    return b_.map(x_.dtype, steps.shape(), [&](const Indices& at) {
      const IntExpr& time = at[0];
      if (lengths_) {
        return where(indexValue(time) < lengthOf(at[2]),
                     atMirrored(steps, indexValue(time), removed(at, 0)), 0);
      }
      const IntExpr mirrored = x_.extent(0) - 1 - time;
      return steps.at(replaced(at, 0, time + (mirrored - time) * isBackward(at[1])));
    });
  }

  Builder& b_;
  llvm::StringRef cell_;
  Value x_;
  std::vector<Value> firsts_;
  Value hiddenWeight_;
  Value hiddenBias_;
  Value projection_;
  Value lengths_;
  bool reverse_;
  /// Of one gate.
  IntExpr width_;
  /// [time, direction, batch, column].
  Value inputs_;
  Expr step_;
};

}  // namespace

void addRecurrent(OperatorTable& table) {
  table.add(
      {"vkc.recurrent"}, [](Builder& b, const Arguments& args) { return Layer(b, args).run(); },
      "It stands for a layer of nn.LSTM, nn.GRU or nn.RNN.");
}

}  // namespace vkc::lowering
