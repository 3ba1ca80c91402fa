#include "runtime-lite/src/course.h"

#include <algorithm>

namespace vkc::lite {

using vkb::StepKind;

Course::Course(const vkb::Method& method, const vkb::Schedule& schedule)
    : method_(method), whole_(StepKind::Run, 0, schedule.dispatches()->size()) {
  if (sizeOf(schedule.steps()) == 0) return;
  steps_ = schedule.steps()->Get(0);
  count_ = schedule.steps()->size();
}

bool Course::has(StepKind kind) const {
  return std::any_of(begin(), end(), [&](const vkb::Step& each) { return each.kind() == kind; });
}

bool Course::isCountedBody(const vkb::Step& run) const {
  const vkb::Step* step = &run;
  return run.kind() == StepKind::Run && step != begin() && step[-1].kind() == StepKind::Enter &&
         step[1].kind() == StepKind::Repeat && method_.loops()->Get(step[1].a())->again() < 0;
}

vkc_status Course::passDispatches(uint32_t end, Shapes& shapes) {
  nextDispatch_ = end;
  furthest_ = std::max(furthest_, end);
  return end < step().b() ? VKC_OK : passStep(shapes);
}

vkc_status Course::passStep(Shapes& shapes) {
  for (++at_; isAt(StepKind::Enter) || isAt(StepKind::Repeat); ++at_) {
    const vkb::Loop& loop = *method_.loops()->Get(step().a());
    const uint32_t enter = std::min(at_, step().b());
    const uint32_t repeat = std::max(at_, step().b());
    Trips& trips = trips_[enter];
    if (at_ == enter) {
      trips = {0, shapes.size(loop.trips())};
    } else if (loop.again() >= 0 && shapes.symbols()[loop.again()] != 0) {
      ++trips.wanted;
    }
    if (trips.wanted > loop.limit()) {
      return fail(VKC_ERROR_INVALID_ARGUMENT, "a loop passes its limit of %u trips (%s)",
                  loop.limit(), loop.source()->c_str());
    }
    at_ = trips.begun++ < trips.wanted ? enter : repeat;
    for (uint32_t i = at_; i < repeat; ++i) {
      if (steps_[i].kind() == StepKind::Read) shapes.forget(steps_[i].a());
    }
  }
  if (isAt(StepKind::Run)) nextDispatch_ = step().a();
  return VKC_OK;
}

}  // namespace vkc::lite
