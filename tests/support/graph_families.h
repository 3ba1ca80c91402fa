// Families of graphs, of any size, that make a pass that walks paths or rescans users blow up.
#pragma once

#include <array>

#include "compiler/ir/core/module.h"

namespace vkc {

enum class Family : uint8_t { Chain, ResidualLadder, StackedDiamonds, FanOut };

struct NamedFamily {
  Family family;
  const char* name;
};
constexpr std::array<NamedFamily, 4> kFamilies = {{{Family::Chain, "chain"},
                                                   {Family::ResidualLadder, "residual ladder"},
                                                   {Family::StackedDiamonds, "stacked diamonds"},
                                                   {Family::FanOut, "fan-out"}}};

/// About `nodes` elementwise operators, transposes and matmuls, on tensors of rank 3.
Module graphOf(Family family, unsigned nodes);

}  // namespace vkc
