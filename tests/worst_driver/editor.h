// Copies a SPIR-V module, and lets each instruction of its functions be replaced on the way.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <spirv.hpp>
#include <vector>

namespace vkc::worst {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

struct Instruction {
  spv::Op op = spv::OpNop;
  /// 0 if it has none.
  Id type = 0;
  Id result = 0;
  Words operands;
};

class Editor {
 public:
  explicit Editor(const Words& module);

  /// `replace` adds what stands for the instruction, and returns false to keep it instead.
  Words rewrite(const std::function<bool(const Instruction&)>& replace);

  const Instruction& definition(Id id) const { return definitions_.at(id); }
  Id typeOf(Id value) const;
  /// The bits of each component if `value` is a float or a vector of floats, and otherwise 0.
  uint32_t floatBits(Id value) const;
  /// The GLSL.std.450 instruction set.
  Id glsl() const { return glsl_; }

  /// A type or a constant, which is declared unless the module has it.
  Id declare(spv::Op op, Id type, const Words& operands);
  /// `scalar`, or a vector of it with as many components as `value` has.
  Id typeLike(Id value, Id scalar);
  /// Each component has these bits.
  Id constant(Id type, uint32_t bits);

  /// Adds an instruction at the current place, and gives its result.
  Id add(spv::Op op, Id type, const Words& operands);
  void add(const Instruction& instruction);
  void forbidContraction(Id result);
  bool forbidsContraction(Id result) const { return exact_.count(result) != 0; }

 private:
  Words header_;
  Id bound_;
  Id glsl_ = 0;
  /// The module's sections: up to the last decoration, the types and globals, and the functions.
  std::vector<Instruction> annotations_, declarations_, functions_;
  std::map<Id, Instruction> definitions_;
  std::set<Id> exact_;
};

}  // namespace vkc::worst
