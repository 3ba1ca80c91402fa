#include "compiler/bundle/barriers.h"

#include <map>
#include <optional>
#include <utility>

#include "compiler/support/range_set.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::bundle {
namespace {

/// As schema/bundle.fbs says.
constexpr uint64_t kTripsInSubmission = 64;

/// The accesses since the last barrier.
class Accesses {
 public:
  bool conflictsWith(const Binding& binding, bool writes) const {
    const auto found = byResource_.find({binding.space, binding.index});
    if (found == byResource_.end()) return false;
    const RangeSet& others = writes ? found->second.touched : found->second.written;
    return others.overlaps(binding.offset, endOf(binding));
  }

  void add(const Binding& binding, bool writes) {
    Ranges& ranges = byResource_[{binding.space, binding.index}];
    ranges.touched.insert(binding.offset, endOf(binding));
    if (writes) ranges.written.insert(binding.offset, endOf(binding));
  }

 private:
  struct Ranges {
    RangeSet touched;
    RangeSet written;
  };

  /// A resource that is bound whole counts as one byte.
  static uint64_t endOf(const Binding& binding) {
    return binding.offset + std::max<uint64_t>(binding.size, 1);
  }

  std::map<std::pair<vkb::Space, uint32_t>, Ranges> byResource_;
};

bool isInImageArena(const Binding& binding, ArrayRef<Image> images) {
  return binding.space == vkb::Space::Image && images[binding.index].arenaOffset;
}

/// The images of the arena count as ranges of one more image.
Binding memoryOf(const Binding& binding, ArrayRef<Image> images) {
  if (!isInImageArena(binding, images)) return binding;
  const Image& image = images[binding.index];
  return {vkb::Space::Image, static_cast<uint32_t>(images.size()), *image.arenaOffset, image.bytes};
}

}  // namespace

void placeBarriers(Program& program, ArrayRef<Shader> shaders, ArrayRef<Image> images) {
  for (std::vector<Dispatch>& schedule : program.schedules) {
    Accesses accesses;
    std::optional<unsigned> stage;
    for (Dispatch& dispatch : schedule) {
      const auto& descriptors = shaders[program.pipelines[dispatch.pipeline].shader].descriptors;
      std::vector<Binding> bindings = dispatch.work->bindings;
      for (Binding& binding : bindings) binding = memoryOf(binding, images);
      dispatch.barrierBefore = std::exchange(stage, dispatch.work->stage) != dispatch.work->stage;
      for (size_t i = 0; i < bindings.size(); ++i) {
        dispatch.barrierBefore |= accesses.conflictsWith(bindings[i], descriptors[i].writable);
      }
      if (dispatch.barrierBefore) accesses = {};
      for (size_t i = 0; i < bindings.size(); ++i)
        accesses.add(bindings[i], descriptors[i].writable);
    }
  }
}

void placeDiscards(Program& program, ArrayRef<Image> images) {
  for (std::vector<Dispatch>& schedule : program.schedules) {
    // A node's later dispatches must keep what its earlier ones wrote.
    llvm::DenseSet<const Work*> begun;
    Dispatch* lastBarrier = schedule.data();
    for (Dispatch& dispatch : schedule) {
      if (dispatch.barrierBefore) lastBarrier = &dispatch;
      const Work& work = *dispatch.work;
      const Binding& result = work.bindings.front();
      if (isInImageArena(result, images) && !work.inPlace && begun.insert(&work).second) {
        lastBarrier->discards.push_back(result.index);
      }
    }
  }
}

void placeSubmissions(Program& program, uint64_t maxFlops) {
  if (maxFlops == 0) return;
  for (auto [schedule, steps] : llvm::zip(program.schedules, program.steps)) {
    uint64_t flops = 0;
    for (Dispatch& dispatch : schedule) {
      dispatch.submitBefore = flops > 0 && flops + dispatch.flops > maxFlops;
      flops = (dispatch.submitBefore ? 0 : flops) + dispatch.flops;
    }
    int depth = 0;
    for (const vkb::Step& step : steps) {
      depth += (step.kind() == vkb::StepKind::Enter) - (step.kind() == vkb::StepKind::Repeat);
      if (depth == 0 || step.kind() != vkb::StepKind::Run) continue;
      flops = 0;
      for (uint32_t i = step.a(); i < step.b(); ++i) flops += schedule[i].flops;
      schedule[step.a()].submitBefore |= flops * kTripsInSubmission > maxFlops;
    }
  }
}

}  // namespace vkc::bundle
