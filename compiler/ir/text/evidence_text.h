// A node's evidence among its attributes: values=(LARGEST, RMS, SPREAD, LEAST, DENSITY[, whole]),
// hazard=NAME, unfit_factors, sums=(LARGEST, TYPICAL) and importance=([OUTPUTS], [INPUTS]).
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/core/statistics.h"
#include "compiler/ir/text/lexer.h"

namespace vkc {

/// An importance with more than `maxElements` figures in a list is left out.
std::vector<std::string> evidenceAttributes(const Evidence& evidence, int64_t maxElements);

/// Reads the next attribute, if it is one of these.
bool parseEvidenceAttribute(Lexer& lexer, Evidence& evidence);

}  // namespace vkc
