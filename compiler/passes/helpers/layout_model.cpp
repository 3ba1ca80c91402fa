#include "compiler/passes/helpers/layout_model.h"

#include <algorithm>
#include <deque>

#include "compiler/ir/core/signature.h"
#include "compiler/passes/helpers/layout_profile.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Allocator.h"

namespace vkc {
namespace {

constexpr unsigned kWidth = LayoutProblem::kWidth;
constexpr float kNever = LayoutProblem::kNever;
/// A buffer is this much slower to read, on a target that prefers textures.
constexpr float kBufferPenalty = 1.25F;
constexpr float kDenseElementBytes = 4;
constexpr uint32_t kNoValue = UINT32_MAX;

/// The nodes that must have one layout: a state's, or a scatter and what it overwrites.
struct Group {
  /// Of the first member.
  const LayoutProfile* profile = nullptr;
  /// The members after the first.
  std::vector<const LayoutProfile*> others;
  /// A layout that the text form has given.
  std::optional<Layout> given;
  bool isState = false;
  bool isInput = false;
  bool isDense = false;
  bool mayBeTexture = true;
  /// For each axis, the fetches that its users would save if it were packed along it. Empty unless
  /// it has more layouts than can be candidates.
  std::vector<float> savedFetches;
};

/// A node's load from one of its inputs.
struct Link {
  const LayoutProfile* user = nullptr;
  unsigned input = 0;

  /// If the user writes the layout that is the least work for it.
  const Traffic& likeliestTraffic() const {
    const auto isEasier = [](const auto& a, const auto& b) { return a.work < b.work; };
    const auto& packings = user->packings;
    return std::min_element(packings.rbegin(), packings.rend(), isEasier)->traffic[input];
  }
};

class ModelBuilder {
 public:
  ModelBuilder(const Module& module, const PassOptions& options)
      : module_(module), options_(options), target_(options.target) {}

  LayoutModel build() {
    size_t nodeCount = module_.states.size();
    for (const Function& function : module_.functions) nodeCount += function.nodes().size();
    groups_.reserve(nodeCount);
    model_.edges.reserve(2 * nodeCount);
    links_.reserve(2 * nodeCount);
    // A state has a layout even if no method touches it.
    for (const State& state : module_.states) {
      const Node node{.primitive = Primitive::State,
                      .dtype = state.dtype,
                      .shape = state.shape,
                      .layout = state.layout};
      groups_.push_back({.isState = true, .mayBeTexture = !state.carried});
      join(groups_.back(), node);
    }
    for (unsigned function = 0; function < module_.functions.size(); ++function) {
      groupNodes(function);
    }

    model_.problem.values.reserve(groups_.size());
    model_.candidatesOf.reserve(groups_.size());
    // Nodes that stand alone have the same candidates if they have the same profile.
    llvm::DenseMap<std::pair<const LayoutProfile*, unsigned>, uint32_t> firstAlike;
    for (const Group& group : groups_) {
      const uint32_t value = model_.problem.values.size();
      uint32_t first = value;
      if (!group.isState && !group.given && group.others.empty() && group.mayBeTexture &&
          group.savedFetches.empty()) {
        first = firstAlike.try_emplace({group.profile, group.isDense}, value).first->second;
      }
      if (first != value) {
        model_.problem.values.push_back(model_.problem.values[first]);
        model_.candidatesOf.push_back(model_.candidatesOf[first]);
      } else {
        addValue(group);
      }
    }
    addUses();
    return std::move(model_);
  }

 private:
  /// Leaves the node's signature in `signature_`.
  const LayoutProfile* join(Group& group, const Node& node) {
    signature_.read(node);
    const LayoutProfile* profile = profileOf_.lookup(signature_.key());
    if (profile == nullptr) {
      profile = &profiles_.emplace_back(makeProfile(node, signature_.inputs(), target_));
      profileOf_[signature_.key().copy(keys_)] = profile;
    }
    if (group.profile == nullptr) {
      group.profile = profile;
    } else {
      group.others.push_back(profile);
    }
    if (node.layout) group.given = node.layout;
    group.isInput |= node.primitive == Primitive::Input;
    group.isDense |= group.isInput || node.placement.space >= Placement::Output;
    const size_t axisCount = profile->packings.size();
    if (axisCount + (group.isDense ? 1 : 0) > kWidth) group.savedFetches.resize(axisCount);
    return profile;
  }

  void groupNodes(unsigned function) {
    ArrayRef<Node*> nodes = module_.functions[function].nodes();
    std::vector<uint32_t>& valueOf = model_.valueOf.emplace_back(nodes.size(), kNoValue);
    const size_t firstEdge = model_.edges.size();
    // Backward, so that a scatter has its value before the tensor that it overwrites.
    for (Node* node : llvm::reverse(nodes)) {
      if (node->primitive == Primitive::Constant) continue;
      uint32_t& value = valueOf[node->id];
      if (node->primitive == Primitive::State) value = node->index;
      if (node->placement.space == Placement::State) value = node->placement.index;
      if (value == kNoValue) {
        value = groups_.size();
        groups_.emplace_back();
      }
      if (node->primitive == Primitive::Scatter) valueOf[node->operands[0]->source->id] = value;
      const LayoutProfile* profile = join(groups_[value], *node);
      for (unsigned i = 0; i < signature_.inputs().size(); ++i) {
        Node* source = signature_.inputs()[i];
        if (source->primitive == Primitive::Constant) continue;
        model_.edges.push_back({function, source, node});
        links_.push_back({profile, i});
      }
    }
    for (size_t i = firstEdge; i < links_.size(); ++i) {
      Group& source = groups_[valueOf[model_.edges[i].source->id]];
      if (links_[i].input >= target_.limits.sampledImages) source.mayBeTexture = false;
      for (size_t axis = 0; axis < source.savedFetches.size(); ++axis) {
        source.savedFetches[axis] += (kGather - 1) * links_[i].likeliestTraffic().inVectors[axis];
      }
    }
  }

  Layout packedLayout(const Group& group, unsigned axis) const {
    bool wanted =
        options_.storage ? options_.storage == Storage::Texture : target_.preferences.textures;
    bool possible = group.mayBeTexture && target_.limits.storageImages != 0 &&
                    group.profile->packings[axis].fitsImage;
    return {wanted && possible ? Storage::Texture : Storage::Buffer, axis};
  }

  /// The cost of computing and storing each member, packed along `axis`.
  float writeCost(const Group& group, unsigned axis) const {
    const LayoutProfile& profile = *group.profile;
    float store = profile.packings[axis].bytes;
    if (group.isDense) {
      bool isLast = axis + 1 == profile.packings.size();
      store *= kDenseElementBytes / profile.elementBytes * (isLast ? 1 : kGather);
    } else if (!profile.packings[axis].fitsBinding && profile.canFitBinding) {
      return kNever;
    }
    float cost = store + profile.packings[axis].work;
    for (const LayoutProfile* other : group.others) cost += other->packings[axis].work;
    return cost;
  }

  /// The last axis and the cheapest others, without those whose cost is kNever. What users would
  /// save counts too: by its own cost, a picture in vectors of three channels is the first to go.
  template <typename CostOf>
  static llvm::SmallVector<unsigned, kMaxRank> bestAxes(const Group& group, bool keepLast,
                                                        CostOf costOf) {
    const auto netCost = [&](unsigned axis) {
      const float saved = group.savedFetches.empty() ? 0 : group.savedFetches[axis];
      return costOf(axis) - group.profile->elementBytes * saved;
    };
    llvm::SmallVector<unsigned, kMaxRank> axes;
    for (unsigned axis = group.profile->packings.size(); axis-- > 0;) {
      if (costOf(axis) != kNever) axes.push_back(axis);
    }
    const unsigned room = keepLast ? kWidth : kWidth - 1;
    while (axes.size() > room) {
      auto cheaper = [&](unsigned a, unsigned b) { return netCost(a) < netCost(b); };
      axes.erase(&*std::max_element(axes.rbegin(), axes.rend() - (keepLast ? 1 : 0), cheaper));
    }
    return axes;
  }

  void addValue(const Group& group) {
    const LayoutProfile& profile = *group.profile;
    const auto axisCount = static_cast<unsigned>(profile.packings.size());
    LayoutProblem::Value& value = model_.problem.values.emplace_back();
    LayoutModel::Candidates& candidates = model_.distinctCandidates.emplace_back();
    model_.candidatesOf.push_back(&candidates);
    if (group.given) {
      value.choiceCosts[0] = 0;
      candidates.choices.fill(*group.given);
      candidates.forms.fill(*group.given);
      return;
    }

    std::optional<unsigned> forced;
    if (options_.packedDim) forced = axisCount - 1 - std::min(*options_.packedDim, axisCount - 1);
    if (forced && !group.isDense && !profile.packings[*forced].fitsBinding) forced.reset();
    auto axes = bestAxes(group, true, [&](unsigned axis) { return writeCost(group, axis); });
    if (forced && writeCost(group, *forced) != kNever) axes = {*forced};
    if (group.isInput) axes = {axisCount - 1};
    for (unsigned i = 0; i < kWidth; ++i) {
      unsigned axis = axes[i < axes.size() ? i : 0];
      candidates.choices[i] =
          group.isDense ? Layout{Storage::Dense, axis} : packedLayout(group, axis);
      if (i < axes.size()) value.choiceCosts[i] = writeCost(group, axis);
    }
    candidates.forms = candidates.choices;
    if (group.isDense) {
      value.formOfChoice.fill(0);
      candidates.forms.fill({Storage::Dense, axisCount - 1});
    }

    // A copy could not stand in for memory that is updated in place.
    if (group.isState || !group.others.empty()) return;
    if (forced && !group.isDense) {
      // Users see the forced layout, through a copy if the kernel cannot write it.
      candidates.forms.fill(packedLayout(group, *forced));
      return;
    }
    auto copyCost = [&](unsigned axis) {
      const LayoutProfile::Packing& packing = profile.packings[axis];
      const auto dispatch = static_cast<float>(target_.costs.dispatchBytes());
      bool allowed = packing.fitsBinding && forced.value_or(axis) == axis;
      return allowed ? dispatch + (kGather + 1) * packing.bytes : kNever;
    };
    // The forms that the kernel's own choices leave free are those that only a copy can have.
    unsigned form = 0;
    for (; !group.isDense && form < axes.size(); ++form)
      value.copyCosts[form] = copyCost(axes[form]);
    if (group.isDense) form = 1;
    if (form == std::min(kWidth, axisCount + (group.isDense ? 1 : 0))) return;
    for (unsigned axis : bestAxes(group, false, copyCost)) {
      if (form == kWidth || (!group.isDense && llvm::is_contained(axes, axis))) continue;
      candidates.forms[form] = packedLayout(group, axis);
      value.copyCosts[form++] = copyCost(axis);
    }
  }

  /// Fills in what it costs each of the user's choices to read the source in one form.
  void addReadCosts(LayoutProblem::Table& table, const LayoutProblem::Use& use, const Link& link,
                    unsigned form) const {
    const LayoutProfile& source = *groups_[use.source].profile;
    const Layout& layout = model_.candidatesOf[use.source]->forms[form];
    const bool isDense = layout.storage == Storage::Dense;
    const size_t sourceAxis = isDense ? source.packings.size() - 1 : layout.packedAxis;
    const float vectorCost = isDense && !source.denseRowsAreAligned ? 2 : 1;
    float bytes = isDense ? kDenseElementBytes : source.elementBytes;
    if (!isDense && groups_[use.source].isInput && link.user->multipliesHalves)
      bytes = std::min(bytes, 2.0F);
    if (target_.preferences.textures && layout.storage != Storage::Texture) bytes *= kBufferPenalty;
    const std::array<Layout, kWidth>& choices = model_.candidatesOf[use.user]->choices;
    for (unsigned choice = 0; choice < kWidth; ++choice) {
      const Traffic& traffic = link.user->packings[choices[choice].packedAxis].traffic[link.input];
      const float inVectors = traffic.inVectors[sourceAxis];
      table[choice][form] =
          bytes * (inVectors * vectorCost + (traffic.elements - inVectors) * kGather);
    }
  }

  uint32_t tableOf(const LayoutProblem::Use& use, const Link& link) {
    std::vector<LayoutProblem::Table>& tables = model_.problem.tables;
    const auto [entry, isNew] = tableOf_.try_emplace(
        {{link.user, link.input}, {model_.candidatesOf[use.source], model_.candidatesOf[use.user]}},
        tables.size());
    if (isNew) {
      tables.emplace_back();
      for (unsigned form = 0; form < kWidth; ++form) addReadCosts(tables.back(), use, link, form);
    }
    return entry->second;
  }

  void addUses() {
    model_.problem.uses.reserve(links_.size());
    size_t kept = 0;
    for (size_t i = 0; i < links_.size(); ++i) {
      const LayoutModel::Edge edge = model_.edges[i];
      const std::vector<uint32_t>& valueOf = model_.valueOf[edge.function];
      LayoutProblem::Use use{valueOf[edge.source->id], valueOf[edge.user->id]};
      use.table = tableOf(use, links_[i]);
      if (use.source != use.user) {
        model_.problem.uses.push_back(use);
        model_.edges[kept++] = edge;
        continue;
      }
      LayoutProblem::Value& value = model_.problem.values[use.user];
      for (unsigned choice = 0; choice < kWidth; ++choice) {
        value.choiceCosts[choice] +=
            model_.problem.costsOf(use)[choice][value.formOfChoice[choice]];
      }
    }
    model_.edges.resize(kept);
  }

  const Module& module_;
  const PassOptions& options_;
  const Target& target_;
  LayoutModel model_;
  /// For each value.
  std::vector<Group> groups_;
  /// For each edge.
  std::vector<Link> links_;
  Signature signature_;
  llvm::BumpPtrAllocator keys_;
  std::deque<LayoutProfile> profiles_;
  llvm::DenseMap<llvm::StringRef, const LayoutProfile*> profileOf_;
  /// By a link, and the candidates at its two ends.
  using Ends = std::pair<const LayoutModel::Candidates*, const LayoutModel::Candidates*>;
  llvm::DenseMap<std::pair<std::pair<const LayoutProfile*, unsigned>, Ends>, uint32_t> tableOf_;
};

}  // namespace

LayoutModel modelLayouts(const Module& module, const PassOptions& options) {
  return ModelBuilder(module, options).build();
}

}  // namespace vkc
