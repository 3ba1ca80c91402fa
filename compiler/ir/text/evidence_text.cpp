#include "compiler/ir/text/evidence_text.h"

#include "compiler/support/error.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

namespace vkc {
namespace {

constexpr llvm::StringLiteral kHazardNames[] = {"none",      "overflow", "underflow",   "integers",
                                                "magnified", "feedback", "accumulation"};
constexpr double Statistics::*kFigures[] = {&Statistics::largest, &Statistics::rms,
                                            &Statistics::spread, &Statistics::least,
                                            &Statistics::density};

std::string textOf(double figure) { return concat(llvm::format("%.6g", figure)); }

std::string textOf(const Statistics& statistics) {
  std::vector<std::string> parts;
  for (const auto figure : kFigures) parts.push_back(textOf(statistics.*figure));
  if (statistics.whole) parts.emplace_back("whole");
  return concat('(', llvm::join(parts, ", "), ')');
}

double parseFigureAfter(Lexer& lexer, llvm::StringRef punctuation) {
  lexer.expect(punctuation);
  const llvm::StringRef where = lexer.peek();
  const double figure = lexer.real();
  if (!(figure >= 0)) Lexer::reject(where, "a magnitude must be zero or more");
  return figure;
}

Statistics parseStatistics(Lexer& lexer) {
  Statistics statistics;
  lexer.expect("=");
  for (const auto figure : kFigures) {
    statistics.*figure = parseFigureAfter(lexer, figure == kFigures[0] ? "(" : ",");
  }
  statistics.whole = lexer.accept(",");
  if (statistics.whole) lexer.expect("whole");
  lexer.expect(")");
  return statistics;
}

PartialSums parseSums(Lexer& lexer) {
  lexer.expect("=");
  const PartialSums sums{parseFigureAfter(lexer, "("), parseFigureAfter(lexer, ",")};
  lexer.expect(")");
  return sums;
}

Hazard parseHazard(Lexer& lexer) {
  lexer.expect("=");
  for (const auto& name : llvm::enumerate(kHazardNames)) {
    if (lexer.accept(name.value())) return static_cast<Hazard>(name.index());
  }
  lexer.expected("one of " + llvm::join(std::begin(kHazardNames), std::end(kHazardNames), ", "));
}

}  // namespace

std::vector<std::string> evidenceAttributes(const Evidence& evidence) {
  std::vector<std::string> attributes;
  if (evidence.values) attributes.push_back("values=" + textOf(*evidence.values));
  if (evidence.hazard != Hazard::None) {
    attributes.push_back(concat("hazard=", kHazardNames[static_cast<size_t>(evidence.hazard)]));
  }
  if (evidence.unfitFactors) attributes.emplace_back("unfit_factors");
  if (const auto& sums = evidence.sums) {
    attributes.push_back(concat("sums=(", textOf(sums->largest), ", ", textOf(sums->typical), ')'));
  }
  return attributes;
}

bool parseEvidenceAttribute(Lexer& lexer, Evidence& evidence) {
  if (lexer.accept("values")) {
    evidence.values = parseStatistics(lexer);
  } else if (lexer.accept("hazard")) {
    evidence.hazard = parseHazard(lexer);
  } else if (lexer.accept("unfit_factors")) {
    evidence.unfitFactors = true;
  } else if (lexer.accept("sums")) {
    evidence.sums = parseSums(lexer);
  } else {
    return false;
  }
  return true;
}

}  // namespace vkc
