#include "compiler/ir/text/evidence_text.h"

#include "compiler/ir/core/importance.h"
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

std::string textOf(const std::vector<float>& figures) {
  const auto parts = llvm::map_range(figures, [](float figure) { return textOf(figure); });
  return concat('[', llvm::join(std::vector(parts.begin(), parts.end()), ", "), ']');
}

double parseFigure(Lexer& lexer) {
  const llvm::StringRef where = lexer.peek();
  const double figure = lexer.real();
  if (!(figure >= 0)) Lexer::reject(where, "a magnitude must be zero or more");
  return figure;
}

double parseFigureAfter(Lexer& lexer, llvm::StringRef punctuation) {
  lexer.expect(punctuation);
  return parseFigure(lexer);
}

Importance parseImportance(Lexer& lexer) {
  const auto listAfter = [&](llvm::StringRef punctuation) {
    lexer.expect(punctuation);
    std::vector<float> figures;
    lexer.list("[", "]", [&] { figures.push_back(static_cast<float>(parseFigure(lexer))); });
    return figures;
  };
  lexer.expect("=");
  Importance importance{listAfter("("), listAfter(",")};
  lexer.expect(")");
  return importance;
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

std::vector<std::string> evidenceAttributes(const Evidence& evidence, int64_t maxElements) {
  std::vector<std::string> attributes;
  if (evidence.values) attributes.push_back("values=" + textOf(*evidence.values));
  if (evidence.hazard != Hazard::None) {
    attributes.push_back(concat("hazard=", kHazardNames[static_cast<size_t>(evidence.hazard)]));
  }
  if (evidence.unfitFactors) attributes.emplace_back("unfit_factors");
  if (const auto& sums = evidence.sums) {
    attributes.push_back(concat("sums=(", textOf(sums->largest), ", ", textOf(sums->typical), ')'));
  }
  if (const auto& importance = evidence.importance;
      importance && std::ssize(importance->outputs) <= maxElements &&
      std::ssize(importance->inputs) <= maxElements) {
    attributes.push_back(
        concat("importance=(", textOf(importance->outputs), ", ", textOf(importance->inputs), ')'));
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
  } else if (lexer.accept("importance")) {
    evidence.importance = std::make_shared<Importance>(parseImportance(lexer));
  } else {
    return false;
  }
  return true;
}

}  // namespace vkc
