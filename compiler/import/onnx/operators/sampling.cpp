// Operators that sample an image at places which come from data.

#include "compiler/import/onnx/operation.h"

namespace vkc::onnx {
namespace {

Value gridSample(const Operation& n) {
  const StringRef mode = n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const StringRef padding = n.choice("padding_mode", {"zeros", "border", "reflection"});
  return n[0].call(n[0].rank() == 4 ? "aten.grid_sampler_2d" : "aten.grid_sampler_3d",
                   {n[1],
                    mode.contains("linear") ? 0
                    : mode == "nearest"     ? 1
                                            : 2,
                    padding == "zeros"    ? 0
                    : padding == "border" ? 1
                                          : 2,
                    n.flag("align_corners")});
}

Value affineGrid(const Operation& n) {
  const Shape sizes = removed(n.sizes(1), 0, 2);
  const Value theta =
      reshape(cast(n[0], DType::F32), inserted(n[0].shape(), 1, Shape(sizes.size(), 1)));
  Value grid = pick(theta, -1, std::ssize(sizes));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Value twice = n.b.arange(sizes[axis], DType::F32) * 2;
    const Value place =
        (n.flag("align_corners") ? twice / max(sizes[axis] - 1, 1) : (twice + 1) / sizes[axis]) - 1;
    // Theta's columns are for the axes from the last one back.
    grid = grid + along(place, axis, sizes.size() + 1) *
                      pick(theta, -1, static_cast<int64_t>(sizes.size() - 1 - axis));
  }
  return cast(grid, n[0].dtype());
}

Value roiAlign(const Operation& n) {
  n.choice("mode", {"avg"});
  const bool isAligned =
      n.opset >= 16 && n.choice("coordinate_transformation_mode",
                                {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value boxes = join({unsqueeze(cast(n[2], DType::F32), 1), n[1]}, 1);
  return n[0].call("torchvision.roi_align",
                   {boxes, n.real("spatial_scale", 1), n.integer("output_height", 1),
                    n.integer("output_width", 1), n.integer("sampling_ratio", 0), isAligned});
}

}  // namespace

void addSampling(OperatorTable& table) {
  table.add("GridSample", gridSample, "Two or three spatial axes.");
  table.add("AffineGrid", affineGrid);
  table.add("RoiAlign", roiAlign,
            "The mode is avg. With no sampling_ratio, a box over 1.5 times as large as its image "
            "may fail the run.");
}

}  // namespace vkc::onnx
