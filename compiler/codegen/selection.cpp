#include "compiler/codegen/selection.h"

#include "compiler/codegen/family.h"
#include "compiler/codegen/plans/matmul_plan.h"
#include "compiler/ir/text/print.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/Format.h"

namespace vkc {
namespace {

struct Dispatch {
  KernelContext context;
  IntExpr enabled = 1;
};

std::vector<Dispatch> dispatchesOf(const Node& node, const Target& target, const Variant& variant) {
  const IntExpr manyRows = hasManyRows(node, target);
  if (manyRows == 1) return {{{node, target, variant}}};
  return {{{node, target, variant, KernelContext::FewRows}, 1 - manyRows},
          {{node, target, variant, KernelContext::ManyRows}, manyRows}};
}

Ranking rank(const Dispatch& dispatch, size_t number) {
  const KernelContext& context = dispatch.context;
  Ranking ranking{tuningKey(context.node, number)};
  std::vector<Ranking::Entry> rest;
  for (const auto& [name, family] : kernelFamilies()) {
    if (!family.applies(context.node, context.packedAxis())) continue;
    std::vector<Candidate> candidates = family.candidates(context);
    llvm::stable_sort(candidates, [](const auto& a, const auto& b) { return a.cost < b.cost; });
    for (const Candidate& each : candidates) {
      (&each == &candidates.front() ? ranking.entries : rest)
          .push_back(
              {{name.str(), each.arithmetic, each.configuration, dispatch.enabled}, each.cost});
    }
  }
  llvm::append_range(ranking.entries, rest);
  return ranking;
}

std::optional<KernelChoice> tunedChoice(const KernelContext& context, const Ranking& ranking) {
  const Tuning& tuning = context.target.tuning;
  if (tuning.choices.empty()) return std::nullopt;
  // An entry for this very kernel comes before one of version 1, which names no family.
  for (const bool isVersionOne : {false, true}) {
    for (auto [choice, cost] : ranking.entries) {
      choice.tunedBy = isVersionOne ? familyOf(choice).versionOneKey(context) : ranking.key;
      const auto entry = tuning.choices.find(choice.tunedBy);
      if (entry != tuning.choices.end() &&
          entry->second == (isVersionOne ? choice.configuration : choice.name())) {
        return choice;
      }
    }
  }
  return std::nullopt;
}

Expected<KernelChoice> choose(const Dispatch& dispatch, size_t number) {
  const KernelContext& context = dispatch.context;
  const Ranking ranking = rank(dispatch, number);
  if (ranking.entries.empty()) return fail("no kernel can compute ", describe(context.node));

  if (const auto& given = context.node.kernel.choices; number < given.size()) {
    std::string names;
    for (const auto& [choice, cost] : ranking.entries) {
      if (choice.name() == given[number].name()) return choice;
      names += "\n  " + choice.name();
    }
    return fail(describe(context.node), " cannot have the kernel '", given[number].name(),
                "' in this program; its candidates are:", names);
  }
  if (std::optional<KernelChoice> tuned = tunedChoice(context, ranking)) return *tuned;
  const unsigned wanted = context.target.tuning.candidate;
  return ranking.entries[wanted < ranking.entries.size() ? wanted : 0].choice;
}

}  // namespace

std::optional<Access> accessOf(const Node& node, unsigned packedAxis) {
  for (const auto& [name, family] : kernelFamilies()) {
    if (family.applies(node, packedAxis)) return family.access(node, packedAxis);
  }
  // select_kernels will say that it has none.
  return pointwiseAccess(node, packedAxis);
}

std::vector<Ranking> rankKernels(const Node& node, const Target& target, const Variant& variant) {
  std::vector<Ranking> rankings;
  for (const Dispatch& dispatch : dispatchesOf(node, target, variant)) {
    rankings.push_back(rank(dispatch, rankings.size()));
  }
  return rankings;
}

Expected<KernelRecord> selectKernel(const Node& node, const Target& target,
                                    const Variant& variant) {
  KernelRecord record;
  if (elementCount(node.shape) == 0 || node.needed == 0) return record;
  const std::vector<Node*> inputs = node.inputs();
  for (const Dispatch& dispatch : dispatchesOf(node, target, variant)) {
    Expected<KernelChoice> choice = choose(dispatch, record.choices.size());
    if (!choice) return choice.takeError();
    const KernelFamily& family = familyOf(*choice);
    for (const LayoutWish& wish : family.wishes(dispatch.context, *choice)) {
      addWish(record.wishes, node, *inputs[wish.input], wish.layout, wish.priority);
    }
    if (!record.dotAxis) record.dotAxis = family.dotAxis(node);
    record.choices.push_back(std::move(*choice));
  }
  return record;
}

bool ignoresBase(const Node& scatter) {
  const auto& choices = scatter.kernel.choices;
  return !choices.empty() && familyOf(choices.front()).ignoresBase(scatter);
}

std::string tuningKey(const Node& node, size_t dispatch) {
  const std::string whole = concat(anonymousText(node), ' ', dispatch);
  return concat(nameOf(node.primitive), ' ', nameOf(node.dtype), node.shape,
                node.inner.empty() ? "" : concat(" over ", node.inner), " #",
                llvm::format_hex_no_prefix(llvm::crc32(llvm::arrayRefFromStringRef(whole)), 8));
}

}  // namespace vkc
