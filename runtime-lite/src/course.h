// Where a run has got to in its method's steps, and how many trips each loop has left.
#pragma once

#include "runtime-lite/src/shapes.h"

namespace vkc::lite {

class Course {
 public:
  /// A schedule without steps counts as one Run.
  Course(const vkb::Method& method, const vkb::Schedule& schedule);

  [[nodiscard]] vkc_status create() { return trips_.allocate(count_); }
  bool hasSteps() const { return steps_ != &whole_; }
  /// Whether it has a step of this kind.
  bool has(vkb::StepKind kind) const;
  const vkb::Step* begin() const { return steps_; }
  const vkb::Step* end() const { return steps_ + count_; }

  void start() { at_ = nextDispatch_ = furthest_ = 0; }
  bool isOver() const { return at_ == count_; }
  bool isAt(vkb::StepKind kind) const { return !isOver() && step().kind() == kind; }
  const vkb::Step& step() const { return steps_[at_]; }
  /// In a Run, the first dispatch that has not been submitted.
  uint32_t nextDispatch() const { return nextDispatch_; }
  /// No dispatch from here on has been submitted in this run.
  uint32_t furthest() const { return furthest_; }
  /// Whether `run` is the whole body of a loop whose trips are known when it starts.
  bool isCountedBody(const vkb::Step& run) const;
  /// In such a body, the trips that are still to be submitted.
  int64_t tripsLeft() const { return trips_[at_ - 1].wanted - trips_[at_ - 1].begun + 1; }

  // Each of these goes on to the next dispatch or Read, through the starts and ends of loops.
  [[nodiscard]] vkc_status passDispatches(uint32_t end, Shapes& shapes);
  [[nodiscard]] vkc_status passStep(Shapes& shapes);

 private:
  struct Trips {
    int64_t begun = 0;
    int64_t wanted = 0;
  };

  const vkb::Method& method_;
  const vkb::Step whole_;
  const vkb::Step* steps_ = &whole_;
  uint32_t count_ = 1;
  /// For each step that is an Enter.
  Array<Trips> trips_;
  uint32_t at_ = 0;
  uint32_t nextDispatch_ = 0;
  uint32_t furthest_ = 0;
};

}  // namespace vkc::lite
