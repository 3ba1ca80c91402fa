// States the choice of a module's layouts as a LayoutProblem. docs/layouts.md gives the costs.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "compiler/passes/helpers/layout_solver.h"
#include "compiler/passes/passes.h"

namespace vkc {

struct LayoutModel {
  /// What the numbers of one value's choices and forms stand for.
  struct Candidates {
    std::array<Layout, LayoutProblem::kWidth> choices;
    std::array<Layout, LayoutProblem::kWidth> forms;
  };

  struct Edge {
    unsigned function = 0;
    Node* source = nullptr;
    Node* user = nullptr;
  };

  LayoutProblem problem;
  /// For each value. The first are the module's states.
  std::vector<const Candidates*> candidatesOf;
  std::deque<Candidates> distinctCandidates;
  /// For each use.
  std::vector<Edge> edges;
  /// For each function and node id, its value. Nodes that must agree share one.
  std::vector<std::vector<uint32_t>> valueOf;
};

LayoutModel modelLayouts(const Module& module, const PassOptions& options);

}  // namespace vkc
