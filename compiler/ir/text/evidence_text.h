// A node's evidence among its attributes: values=(LARGEST, RMS, SPREAD, LEAST, DENSITY[, whole]),
// hazard=NAME, unfit_factors and sums=(LARGEST, TYPICAL).
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/core/statistics.h"
#include "compiler/ir/text/lexer.h"

namespace vkc {

std::vector<std::string> evidenceAttributes(const Evidence& evidence);

/// Reads the next attribute, if it is one of these.
bool parseEvidenceAttribute(Lexer& lexer, Evidence& evidence);

}  // namespace vkc
