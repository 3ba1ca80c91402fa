// Matrix products, Einsum and determinants.

#include "compiler/import/onnx/operation.h"
#include "llvm/ADT/StringExtras.h"

namespace vkc::onnx {
namespace {

Value gemm(const Operation& n) {
  const Value a = n.flag("transA") && n[0].rank() > 1 ? transpose(n[0], -1, -2) : n[0];
  const double alpha = n.real("alpha", 1);
  const double beta = n.real("beta", 1);
  if (n.flag("transB") && alpha == 1 && beta == 1)
    return a.call("aten.linear", {n[1], n.optional(2)});
  const Value b = n.flag("transB") ? transpose(n[1], 0, 1) : n[1];
  refuseUnless(a.isFloat() || (alpha == static_cast<double>(saturatedInteger(alpha)) &&
                               beta == static_cast<double>(saturatedInteger(beta))),
               "integers need a whole alpha and beta");
  return n.b.call("aten.addmm", {n.has(2) ? n[2] : a, a, b, n.has(2) ? beta : 0, alpha}, a.dtype());
}

Value groupedMatmul(const Operation& n) {
  const Value chosen = take(n.flag("transB") ? transpose(n[1], 1, 2) : n[1], 0, n[2]);
  const Value products = pick(matmul(unsqueeze(unsqueeze(n[0], 1), 1), chosen), 2, 0);
  return n.has(3) ? products + take(n[3], 0, n[2]) : products;
}

/// A tensor with a letter for each axis. Those of an ellipsis are digits, from the last axis back.
struct Labelled {
  Value x;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  Shape sizesOf(StringRef some) const {
    Shape sizes;
    for (const char label : some) sizes.push_back(x.shape()[labels.find(label)]);
    return sizes;
  }
  /// Sums over the axes that `order` lacks.
  Value arranged(const std::string& order) const {
    Sizes axes;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (!llvm::is_contained(axes, axis)) axes.push_back(axis);
    }
    const Value moved = permute(x, axes);
    return order.size() == labels.size() ? moved
                                         : sum(moved, axesFrom(std::ssize(order), x.rank()));
  }
};

std::string withoutEllipsis(StringRef term, int64_t axes) {
  const auto [before, after] = term.split("...");
  refuseUnless(llvm::all_of(before, llvm::isAlpha) && llvm::all_of(after, llvm::isAlpha),
               "its equation has the term '", term, "'");
  std::string labels = before.str();
  for (int64_t i = term.contains("...") ? axes : 0; i-- > 0;) labels += static_cast<char>('0' + i);
  return labels + after.str();
}

/// A letter that stands twice takes a diagonal.
Labelled labelled(Value x, StringRef term) {
  std::string labels = withoutEllipsis(term, x.rank() - (std::ssize(term) - 3));
  refuseUnless(std::ssize(labels) == x.rank(), "the term '", term, "' does not suit the shape ",
               x.shape());
  for (size_t first = 0; first < labels.size();) {
    const char label = labels[first];
    const size_t second = labels.find(label, first + 1);
    if (second == std::string::npos) {
      ++first;
      continue;
    }
    x = x.call("aten.diagonal", {0, first, second});
    labels.erase(second, 1).erase(first, 1).push_back(label);
  }
  return {x, labels};
}

/// One matrix product, which keeps the labels that are `needed` later.
Labelled contracted(const Labelled& a, const Labelled& b, StringRef needed) {
  std::string batch;
  std::string rows;
  std::string columns;
  std::string summed;
  for (const char label : a.labels) {
    if (needed.contains(label))
      (b.has(label) ? batch : rows) += label;
    else if (b.has(label) && a.sizesOf({&label, 1}) != Shape{1} &&
             b.sizesOf({&label, 1}) != Shape{1})
      summed += label;
  }
  for (const char label : b.labels) {
    if (needed.contains(label) && !a.has(label)) columns += label;
  }
  const auto matrix = [&](const Labelled& side, const std::string& down,
                          const std::string& across) {
    return reshape(side.arranged(batch + down + across),
                   joined(side.sizesOf(batch),
                          {elementCount(side.sizesOf(down)), elementCount(side.sizesOf(across))}));
  };
  const Value product = matmul(matrix(a, rows, summed), matrix(b, summed, columns));
  const Shape shape = joined(removed(product.shape(), batch.size(), 2),
                             joined(a.sizesOf(rows), b.sizesOf(columns)));
  return {reshape(product, shape), batch + rows + columns};
}

Value einsum(const Operation& n) {
  std::string equation = n.text("equation").str();
  std::erase(equation, ' ');
  const auto [left, right] = StringRef(equation).split("->");
  llvm::SmallVector<StringRef, 4> terms;
  left.split(terms, ',');
  const Values inputs = n.tensors();
  refuseUnless(terms.size() == inputs.size(), "its equation has ", terms.size(), " terms");
  std::vector<Labelled> operands;
  std::string all;
  for (size_t i = 0; i < terms.size(); ++i)
    all += operands.emplace_back(labelled(inputs[i], terms[i])).labels;

  std::string output = right.str();
  if (!StringRef(equation).contains("->")) {
    output = "...";
    for (char label = 'A'; label <= 'z'; ++label) {
      if (left.count(label) == 1) output += label;
    }
  }
  int64_t broadcastAxes = 0;
  while (StringRef(all).contains(static_cast<char>('0' + broadcastAxes))) ++broadcastAxes;
  output = withoutEllipsis(output, broadcastAxes);
  for (const char label : output) {
    refuseUnless(StringRef(all).contains(label) && StringRef(output).count(label) == 1,
                 "its equation has the result '", right, "'");
  }

  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (const Labelled& later : ArrayRef(operands).drop_front(i + 1)) needed += later.labels;
    result = contracted(result, operands[i], needed);
  }
  return result.arranged(output);
}

}  // namespace

void addMatmul(OperatorTable& table) {
  table.rename("MatMul", "aten.matmul");
  table.add("Gemm", gemm);
  table.add("GroupedMatMul", groupedMatmul);
  table.add("Einsum", einsum);
  table.rename("Det", "aten._linalg_det").limits = "A static size of at most 32.";
}

}  // namespace vkc::onnx
