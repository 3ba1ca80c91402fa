// The window functions of signal processing.

#include <numbers>

#include "compiler/import/lower/special.h"
#include "compiler/import/operator_table.h"

namespace vkc::lowering {
namespace {

/// Gives a sample from its place, which runs from -1 to 1, and from the window's own parameters.
using Profile = Expr (*)(const Expr& place, ArrayRef<double> parameters);

Expr cosine(const Expr& place, int harmonic) {
  return unary(ExprKind::Cos, place * (harmonic * std::numbers::pi));
}

Expr hamming(const Expr& place, ArrayRef<double> weights) {
  return weights[0] + weights[1] * cosine(place, 1);
}

Expr blackman(const Expr& place, ArrayRef<double> /*parameters*/) {
  return 0.42 + 0.5 * cosine(place, 1) + 0.08 * cosine(place, 2);
}

Expr bartlett(const Expr& place, ArrayRef<double> /*parameters*/) { return 1 - abs(place); }

Expr kaiser(const Expr& place, ArrayRef<double> parameters) {
  const Expr beta = abs(floatLiteral(parameters[0]));
  const Expr x = beta * sqrt((1 - place) * (1 + place));
  return scaledBesselI0(x) / scaledBesselI0(beta) * exp(x - beta);
}

/// Each overload takes one more argument than the last: the length, `periodic`, then `parameters`.
void addWindow(OperatorTable& table, llvm::StringRef name, ArrayRef<llvm::StringRef> overloads,
               Profile profile, const std::vector<double>& defaults) {
  for (unsigned extra = 0; extra < overloads.size(); ++extra) {
    table.add({concat(name, ".", overloads[extra])}, [=](Builder& b, const Arguments& args) {
      const IntExpr length = args.size(0);
      b.require(length, "a window's length must not be negative");
      const IntExpr period = extra == 0 || args.flag(1) ? length : length - 1;
      std::vector<double> parameters = defaults;
      for (unsigned i = 2; i <= extra; ++i) parameters[i - 2] = args.real(i);
      return Results{b.map(args.resultType(), {length}, [&](const Indices& at) {
        const Expr place = floatOf(at[0] * 2 - period) / floatOf(period);
        return where(nonNegative(length - 2), profile(place, parameters), 1);
      })};
    });
  }
}

}  // namespace

void addSignalWindows(OperatorTable& table) {
  addWindow(table, "aten.hamming_window",
            {"default", "periodic", "periodic_alpha", "periodic_alpha_beta"}, hamming,
            {0.54, 0.46});
  addWindow(table, "aten.blackman_window", {"default", "periodic"}, blackman, {});
  addWindow(table, "aten.bartlett_window", {"default", "periodic"}, bartlett, {});
  addWindow(table, "aten.kaiser_window", {"default", "periodic", "beta"}, kaiser, {12});
}

}  // namespace vkc::lowering
