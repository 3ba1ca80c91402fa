// The kernels and the passes together, on a GPU, against the CPU evaluator.
#include <gtest/gtest.h>

#include "compiler/ir/text/parse.h"
#include "compiler/passes/helpers/views.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "tests/gpu/gpu_check.h"
#include "tests/support/ir_testing.h"
#include "tests/support/random_graph.h"

namespace vkc {
namespace {

vkc_context* context = nullptr;

Node* addNegation(Function& function, Node* source) {
  const ExprKind op = source->dtype == DType::Bool ? ExprKind::Not : ExprKind::Neg;
  return function.add(makeMap(source->shape, apply(op, {loadInPlace(source)})));
}

/// Each node of the text that has no user is a case. Inputs and outputs are always dense, so the
/// cases get a node on either side, through which they read and write the layout under test.
Module enclosedCases(llvm::StringRef text, llvm::StringRef fileName) {
  Module module = must(parseModule(text, fileName));
  Function& function = module.functions[0];
  const std::vector<std::vector<Node*>> users = function.users();
  for (Node* node : function.nodes().vec()) {
    if (node->primitive == Primitive::Input) {
      Node* packed = addNegation(function, node);
      for (Node* user : users[node->id]) {
        user->updateExprs([&](const Expr& root) { return redirect(root, node, packed); });
      }
    } else if (users[node->id].empty()) {
      Node* dense = addNegation(function, node);
      function.outputs.push_back({node->origins.front()->name, dense->dtype, dense});
    }
  }
  function.sortNodes();
  return module;
}

std::vector<std::string> caseFiles(llvm::StringRef folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator each(VKC_GPU_TESTS "/" + folder, error), end;
       !error && each != end; each.increment(error)) {
    paths.push_back(each->path());
  }
  llvm::sort(paths);
  return paths;
}

class Kernels : public testing::TestWithParam<std::tuple<std::string, unsigned>> {
 public:
  static std::string nameOf(const testing::TestParamInfo<ParamType>& info) {
    const auto& [path, choice] = info.param;
    return concat(llvm::sys::path::stem(path), "__", layoutChoice(choice).name());
  }
};

TEST_P(Kernels, MatchTheEvaluatorAndKeepPaddingZero) {
  const std::string& path = std::get<0>(GetParam());
  const auto file = must(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
  GpuCheck check = layoutChoice(std::get<1>(GetParam()));
  check.passes.fuse = false;
  auto cases = [&] { return enclosedCases(file->getBuffer(), llvm::sys::path::filename(path)); };
  EXPECT_EQ(faultOnGpu(context, cases, check), "");
}

INSTANTIATE_TEST_SUITE_P(Quick, Kernels,
                         testing::Combine(testing::ValuesIn(caseFiles("kernels")),
                                          testing::Range(0U, kLayoutChoices)),
                         Kernels::nameOf);
INSTANTIATE_TEST_SUITE_P(Full, Kernels,
                         testing::Combine(testing::ValuesIn(caseFiles("kernels")),
                                          testing::Range(kLayoutChoices, 2 * kLayoutChoices)),
                         Kernels::nameOf);

/// A file of cases, a target, and the first of the places in the ranking that are tried.
class Candidates : public testing::TestWithParam<std::tuple<std::string, std::string, unsigned>> {
 public:
  static constexpr unsigned kStride = 12;

  static std::string nameOf(const testing::TestParamInfo<ParamType>& info) {
    const auto& [path, target, first] = info.param;
    return concat(llvm::sys::path::stem(path), "__", target, "_", first);
  }

 protected:
  void check(Precision precision, bool toTheEnd) {
    const auto& [path, target, first] = GetParam();
    const auto file = must(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
    const auto cases = [&] { return enclosedCases(file->getBuffer(), "cases"); };
    GpuCheck check{.passes = {.precision = precision}, .target = target, .calibrate = true};
    check.passes.fuse = false;
    const size_t end = toTheEnd ? candidateCount(cases, check) : first + 1;
    for (check.candidate = first; check.candidate < end; check.candidate += kStride) {
      EXPECT_EQ(faultOnGpu(context, cases, check), "") << "candidate " << check.candidate;
    }
  }
};

class FirstCandidates : public Candidates {};

/// Those that `vkc tune` tries unless it is asked for more.
TEST_P(FirstCandidates, MatchTheEvaluator) { check(Precision::Fp16, /*toTheEnd=*/false); }

TEST_P(Candidates, AllMatchTheEvaluator) {
  for (const Precision precision : {Precision::Fp16, Precision::Fp32})
    check(precision, /*toTheEnd=*/true);
}

INSTANTIATE_TEST_SUITE_P(Quick, FirstCandidates,
                         testing::Combine(testing::ValuesIn(caseFiles("candidates")),
                                          testing::Values("default"),
                                          testing::Range(0U, Candidates::kStride)),
                         Candidates::nameOf);
INSTANTIATE_TEST_SUITE_P(Full, Candidates,
                         testing::Combine(testing::ValuesIn(caseFiles("candidates")),
                                          testing::Values("native", "mali", "adreno"),
                                          testing::Range(0U, Candidates::kStride)),
                         Candidates::nameOf);

/// The fault in the cases of a file, such as "kernels/matmul".
std::string faultInFile(llvm::StringRef name, GpuCheck check) {
  const std::string path = concat(VKC_GPU_TESTS "/", name, ".vkir");
  const auto file = must(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
  check.calibrate = true;
  check.passes.fuse = false;
  return faultOnGpu(
      context, [&] { return enclosedCases(file->getBuffer(), "cases"); }, check);
}

TEST(MixedDots, MatchTheEvaluator) {
  for (const char* name :
       {"kernels/quantized", "kernels/planes", "candidates/integers", "candidates/weights"}) {
    const GpuCheck check{
        .passes = {.precision = Precision::Fp16}, .target = "adreno", .mixedDots = true};
    EXPECT_EQ(faultInFile(name, check), "") << name;
  }
}

TEST(StagedWeights, MatchTheEvaluator) {
  for (const Precision precision : {Precision::Fp16, Precision::Fp32}) {
    for (const auto& [target, candidate] : {std::pair{"mali", 0U}, {"adreno", 5U}}) {
      const GpuCheck check{.passes = {.precision = precision},
                           .target = target,
                           .candidate = candidate,
                           .candidateName = "staged"};
      EXPECT_EQ(faultInFile("candidates/weights", check), "") << target;
    }
  }
}

TEST(HalfAttention, MatchesTheEvaluatorWithEachNumberOfKeys) {
  for (const char* target : {"mali", "adreno"}) {
    for (const char* name : {"f16 4x8", "f16 4x4", "f16 4x2"}) {
      const GpuCheck check{
          .passes = {.precision = Precision::Fp16}, .target = target, .candidateName = name};
      EXPECT_EQ(faultInFile("candidates/heads", check), "") << target << ", " << name;
    }
  }
}

TEST(FewPipelines, MatchTheEvaluator) {
  for (const auto& [name, target] : {std::pair{"kernels/convolution", "mali"},
                                     {"kernels/matmul", "adreno"},
                                     {"kernels/views", "adreno"},
                                     {"kernels/dynamic", "mali"},
                                     {"kernels/quantized", "mali"},
                                     {"candidates/weights", "mali"}}) {
    const GpuCheck check{
        .passes = {.precision = Precision::Fp16}, .target = target, .fewPipelines = true};
    EXPECT_EQ(faultInFile(name, check), "") << name;
  }
}

/// The fault that is found if `drop` is applied to each node of the text after zero_padding.
std::string faultWithout(llvm::StringRef text, unsigned choice, void (*drop)(Node&)) {
  auto cases = [&] { return enclosedCases(text, "text"); };
  GpuCheck check = layoutChoice(choice);
  check.passes.fuse = false;
  EXPECT_EQ(faultOnGpu(context, cases, check), "");
  check.tamper = [&](Module& module) {
    for (Node* node : module.functions[0].nodes()) {
      if (!node->origins.empty()) drop(*node);
    }
  };
  return faultOnGpu(context, cases, check);
}

TEST(DroppedMask, OfAStoreIsSeenInThePadding) {
  for (unsigned choice = 0; choice < 4; ++choice) {
    std::string fault =
        faultWithout("%x = input f32[3, 5] %y = map f32[3, 5] min(max(%x, 1.0), 2.0)", choice,
                     [](Node& node) { node.maskResult = false; });
    EXPECT_NE(fault.find("the padding of 'y'"), std::string::npos) << fault;
  }
}

TEST(DroppedMask, OfAnOperandIsSeenInTheResult) {
  std::string fault = faultWithout(
      "%x = input f32[6, 9] %y = contract f32[6, 6] over [9] (exp(%x[d0, d2]), cos(%x[d1, d2]))", 0,
      [](Node& node) { node.maskOperands = 0; });
  EXPECT_NE(fault.find("y: element"), std::string::npos) << fault;
}

/// The forced choices of layout, then the pass's own.
constexpr unsigned kGraphChoices = kLayoutChoices + 2;
constexpr unsigned kGraphOperators = 8;

void checkRandomGraph(uint32_t seed, unsigned choice, bool fuse) {
  GpuCheck check = layoutChoice(choice % kLayoutChoices + seed % 2 * kLayoutChoices);
  if (choice >= kLayoutChoices) {
    check.passes.packedDim.reset();
    if (seed % 3 == 0) check.passes.precision = Precision::Fp16;
  }
  check.passes.fuse = fuse;
  check.readPadding = seed % 3 != 1;
  auto graph = [&] { return randomGraph(seed, kGraphOperators, /*dynamic=*/seed % 5 < 2); };
  EXPECT_EQ(faultOnGpu(context, graph, check), "")
      << "seed " << seed << ", " << check.name() << (fuse ? "" : ", unfused") << ":\n"
      << textOf(graph(), /*maxElements=*/0);
}

class RandomGraphs : public testing::TestWithParam<uint32_t> {};

/// A shader takes far longer to build than to run, so a new graph for each choice finds the most.
TEST_P(RandomGraphs, MatchTheEvaluator) {
  const uint32_t seed = GetParam();
  checkRandomGraph(seed, seed % kGraphChoices, /*fuse=*/seed / kGraphChoices % 3 != 0);
}

INSTANTIATE_TEST_SUITE_P(Quick, RandomGraphs, testing::Range(0U, 3 * kGraphChoices));
INSTANTIATE_TEST_SUITE_P(Full, RandomGraphs, testing::Range(3 * kGraphChoices, 1000U));

class EveryChoice : public testing::TestWithParam<uint32_t> {};

TEST_P(EveryChoice, GivesTheSameResultOfARandomGraph) {
  for (unsigned choice = 0; choice < kGraphChoices; ++choice) {
    for (bool fuse : {false, true}) checkRandomGraph(GetParam(), choice, fuse);
  }
}

INSTANTIATE_TEST_SUITE_P(Full, EveryChoice, testing::Range(1000U, 1010U));

}  // namespace
}  // namespace vkc

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (vkc_context_create(nullptr, &vkc::context) != VKC_OK) {
    llvm::errs() << vkc_last_error() << '\n';
    return 1;
  }
  const int status = RUN_ALL_TESTS();
  vkc_context_destroy(vkc::context);
  return status;
}
