#include "compiler/spirv/shader.h"

#include "compiler/spirv/driver_rules.h"
#include "compiler/spirv/glsl.h"
#include "compiler/spirv/optimize.h"
#include "gmock/gmock.h"
#include "llvm/ADT/STLExtras.h"

namespace vkc::spirv {
namespace {

using testing::HasSubstr;

std::string source(llvm::StringRef body, llvm::StringRef declarations = "") {
  return concat(R"(#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
)",
                declarations, R"(
layout(local_size_x = 64) in;
layout(binding = 0) buffer Out { vec4 result[]; };
layout(binding = 1) readonly buffer In { vec4 data[]; };
layout(binding = 2) uniform Sizes { int n; ivec4 table[4]; };
shared float tile[64];
#define lane int(gl_LocalInvocationID.x)
#define group int(gl_WorkGroupID.x)
void main() {
)",
                body, "\n}\n");
}

/// The error, or "" if the shader compiles.
std::string rejection(llvm::StringRef body, llvm::StringRef declarations = "") {
  return toString(compileShader(source(body, declarations)).takeError());
}

Shader compile(llvm::StringRef body, llvm::StringRef declarations = "") {
  return llvm::cantFail(compileShader(source(body, declarations)));
}

size_t countOps(const Shader& shader, spv::Op op) {
  const Binary module = llvm::cantFail(Binary::parse(shader.words));
  return llvm::count_if(module.instructions(),
                        [&](const Instruction& each) { return each.op == op; });
}

std::string unmetNeed(const Shader& shader, const Variant& variant = {},
                      const Limits& limits = {}) {
  return checkNeeds(shader.needs, shader.descriptors, limits, variant)
      .value_or(Violation())
      .message;
}

TEST(Glsl, AnErrorQuotesTheLine) {
  EXPECT_THAT(rejection("result[0] = nothing;"), HasSubstr(">   14 | result[0] = nothing;"));
}

TEST(Optimize, UnrollsNestedLoopsAndDissolvesPrivateArrays) {
  const Shader shader = compile(R"(
    vec4 sums[3][2];
    [[unroll]] for (int i = 0; i < 3; ++i) [[unroll]] for (int j = 0; j < 2; ++j) sums[i][j] = vec4(0);
    for (int k = 0; k < n; ++k) {
      [[unroll]] for (int i = 0; i < 3; ++i) [[unroll]] for (int j = 0; j < 2; ++j) sums[i][j][i + j] += data[k][j];
    }
    [[unroll]] for (int i = 0; i < 3; ++i) result[i] = sums[i][0] + sums[i][1];)");
  EXPECT_EQ(countOps(shader, spv::OpLoopMerge), 1u);
  EXPECT_EQ(countOps(shader, spv::OpVariable), 3u);
}

TEST(Optimize, KeepsTheArithmeticThatNanDependsOn) {
  const Shader shader = compile("result[0].x = data[0].x * 0.0 + ((data[0].y + 1e8) - 1e8);");
  EXPECT_EQ(countOps(shader, spv::OpFMul), 1u);
  EXPECT_EQ(countOps(shader, spv::OpFSub), 1u);
  EXPECT_FALSE(shader.needs.features.preserveNan);
  const Words preserved = withNanPreserved(shader.words);
  EXPECT_TRUE(reflectNeeds(llvm::cantFail(Binary::parse(preserved))).features.preserveNan);
}

TEST(Optimize, ForbidsRearrangingAllButAMultiplyAdd) {
  const Shader shader = compile("result[0].x = (data[0].x - 1e6) * 0.01 * data[0].y + data[0].z;");
  const Binary module = llvm::cantFail(Binary::parse(shader.words));
  std::vector<spv::Op> exact;
  for (const Instruction& each : module.instructions()) {
    if (each.op == spv::OpDecorate && each.operands[1] == spv::DecorationNoContraction) {
      exact.push_back(module.definition(each.operands[0]).op);
    }
  }
  EXPECT_EQ(exact, (std::vector{spv::OpFSub, spv::OpFMul}));
}

/// The instructions `op` that are inside `depth` loops.
size_t countAtDepth(const Shader& shader, spv::Op op, size_t depth) {
  const Binary module = llvm::cantFail(Binary::parse(shader.words));
  LoopNest loops;
  return llvm::count_if(module.instructions(), [&](const Instruction& each) {
    loops.follow(each.op, each.words);
    return each.op == op && loops.merges.size() == depth;
  });
}

TEST(Optimize, MovesEachPartOfAnAddressOutOfTheLoopsThatDoNotChangeIt) {
  const Shader shader = compile(R"(
    vec4 sum = vec4(0);
    for (int i = 0; i < n; ++i) {
      int j = 0;
      do sum += data[lane * 7 + i * 5 + j * 3] * data[j + 1].x; while (++j < n);
    }
    result[lane] = sum;)");
  for (const size_t depth : {0, 1, 2})
    EXPECT_EQ(countAtDepth(shader, spv::OpIMul, depth), 1u) << depth;
  EXPECT_EQ(countAtDepth(shader, spv::OpFAdd, 2), 1u);
}

TEST(Optimize, MarksNothingInALoopWhereMarksAreSlow) {
  const std::string glsl = source(
      "vec4 sum = data[0] + data[1]; int i = 0; do sum += data[i]; while (++i < n); result[0] = "
      "sum;");
  const auto marks = [&](const Quirks& quirks) {
    return countOps(llvm::cantFail(compileShader(glsl, quirks)), spv::OpDecorate);
  };
  const size_t none = marks({.reassociatesSums = false});
  EXPECT_EQ(marks({}), none + 2);
  EXPECT_EQ(marks({.callsExactArithmetic = true}), none + 1);
}

TEST(Reflect, KeepsUnusedBindingsAndMergesAliases) {
  const Shader shader = compile("result[0] = vec4(0);", R"(
    layout(binding = 0) readonly buffer Words { uint words[]; };
    layout(binding = 3) uniform sampler2D picture;
    layout(binding = 4, rgba16f) writeonly uniform image2D canvas;)");
  std::vector<std::pair<int, bool>> found;
  for (const Descriptor& each : shader.descriptors) found.emplace_back(each.type, each.writable);
  EXPECT_EQ(found, (decltype(found){{Descriptor::StorageBuffer, true},
                                    {Descriptor::StorageBuffer, false},
                                    {Descriptor::UniformBuffer, false},
                                    {Descriptor::SampledImage, false},
                                    {Descriptor::StorageImage, true}}));
}

TEST(Reflect, FindsCooperativeMatrixShapes) {
  const Features offered =
      compilableFeatures({.float16 = true, .matrixShapes = {{MatrixShape::Float16, 16, 8, 32}}});
  if (offered.matrixShapes.empty()) GTEST_SKIP() << "this glslang has no cooperative matrices";
  const Shader shader = compile(R"(
    coopmat<float16_t, gl_ScopeSubgroup, 16, 32, gl_MatrixUseA> a;
    coopmat<float16_t, gl_ScopeSubgroup, 32, 8, gl_MatrixUseB> b;
    coopMatLoad(a, data, 0, 4, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, data, 64, 1, gl_CooperativeMatrixLayoutRowMajor);
    coopMatStore(coopMatMulAdd(a, b, coopmat<float, gl_ScopeSubgroup, 16, 8, gl_MatrixUseAccumulator>(0)),
                 result, 0, 2, gl_CooperativeMatrixLayoutRowMajor);)",
                                "#extension GL_KHR_cooperative_matrix : require\n"
                                "#extension GL_KHR_memory_scope_semantics : require");
  EXPECT_EQ(unmetNeed(shader, {32, offered}), "");
  EXPECT_THAT(unmetNeed(shader, {32, {.float16 = true}}), HasSubstr("'capability'"));
}

TEST(DriverRules, VectorIndex) {
  for (const char* body :
       {"result[0].x = data[0][n];", "result[0][lane] = 1;",
        "vec4 v = data[0]; v[n] = 1; result[0] = v;", "result[0].x = (data[0] + data[1])[lane];",
        "result[0].x = data[0][special];"}) {
    const std::string error = rejection(body, "layout(constant_id = 0) const int special = 1;");
    EXPECT_THAT(error, HasSubstr("'vector-index'")) << body;
    EXPECT_THAT(error, HasSubstr(concat(">   14 | ", body)));
  }
  EXPECT_EQ(rejection("tile[lane] = data[lane].y; barrier(); result[n].x = tile[n];"), "");
}

TEST(DriverRules, UniformArrayIndex) {
  EXPECT_THAT(rejection("result[0] = vec4(table[n]);"), HasSubstr("'uniform-array-index'"));
  EXPECT_THAT(rejection("result[0].x = pushed[n];",
                        "layout(push_constant) uniform P { float pushed[4]; };"),
              HasSubstr("'uniform-array-index'"));
  EXPECT_EQ(rejection("result[0] = vec4(table[2]);"), "");
}

TEST(DriverRules, RejectsADivergentBarrier) {
  for (const char* body : {
           "if (lane >= n) return; barrier();",
           "if (lane < n) barrier();",
           "for (int i = lane; i < n; i += 64) barrier();",
           "for (int i = 0; i < n; ++i) { barrier(); if (i == lane) break; }",
           "for (int i = 0; i < n; ++i) { if (i == lane) continue; barrier(); }",
           "if (data[lane].x > 0) barrier();",
           "if (result[0].x > 0) barrier();",
           "if (tile[0] > 0) barrier();",
           "if (subgroupAdd(n) > 0) barrier();",
           "int k = 0; if (lane > 0) k = 1; if (k > 0) barrier();",
           "int i = 0; while (i < lane) ++i; if (i > 2) barrier();",
           "int a[4] = int[](0, 0, 0, 0); a[lane & 3] = 1; if (a[n] > 0) barrier();",
       }) {
    EXPECT_THAT(rejection(body), HasSubstr("'divergent-barrier'")) << body;
  }
}

TEST(DriverRules, AcceptsAUniformBarrier) {
  for (const char* body : {
           "if (group >= n) return; barrier();",
           "if (lane < n) tile[lane] = 1; barrier(); if (lane > 0) return; result[0].x = tile[1];",
           "for (int i = 0; i < n; ++i) { if (lane < i) tile[lane] += 1; barrier(); }",
           "for (int i = 0; i < n; ++i) { barrier(); if (i == lane) continue; tile[lane] = 1; }",
           "for (int i = lane; i < n; i += 64) tile[lane] += 1; barrier();",
           "if (data[group].x > 0) barrier();",
           "for (int i = 0; i < n; ++i) { tile[lane] = guarded(lane); barrier(); }",
       }) {
    EXPECT_EQ(rejection(body, "float guarded(int i) { if (i > 3) return 0; return 1; }"), "")
        << body;
  }
}

TEST(DriverRules, ASharedVariableIsUniformBetweenTwoBarriers) {
  const auto withCount = [](const char* body) { return rejection(body, "shared int count;"); };
  EXPECT_EQ(withCount("count = n; barrier(); int k = count; barrier(); if (k > 0) barrier();"), "");
  EXPECT_THAT(withCount("barrier(); int k = count; count = lane; barrier(); if (k > 0) barrier();"),
              HasSubstr("'divergent-barrier'"));
}

TEST(DriverRules, SharedStruct) {
  EXPECT_THAT(rejection("pairs[lane].a = 1; barrier(); result[0].x = pairs[0].a;",
                        "struct Pair { float a, b; }; shared Pair pairs[64];"),
              HasSubstr("'shared-struct'"));
}

TEST(DriverRules, DynamicMatrixLoop) {
  if (compilableFeatures({.matrixShapes = {{}}}).matrixShapes.empty())
    GTEST_SKIP() << "this glslang has no cooperative matrices";
  const auto loopOf = [](llvm::StringRef count, bool hasQuirk) {
    const std::string glsl =
        source(concat(R"(
      coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> a;
      coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB> b;
      coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> sum;
      for (int i = 0; i < )",
                      count, "; ++i) sum = coopMatMulAdd(a, b, sum); result[0].x = sum[0];"),
               "#extension GL_KHR_cooperative_matrix : require\n#extension "
               "GL_KHR_memory_scope_semantics : require");
    return toString(compileShader(glsl, {.failsOnDynamicMatrixLoops = hasQuirk}).takeError());
  };
  EXPECT_THAT(loopOf("n / 16", true), HasSubstr("'dynamic-matrix-loop'"));
  EXPECT_EQ(loopOf("n / 16", false), "");
  EXPECT_EQ(loopOf("40", true), "");
}

TEST(DriverRules, Capability) {
  const Shader half = compile("result[0].x = float(float16_t(data[0].x) * float16_t(data[0].y));");
  EXPECT_THAT(unmetNeed(half), HasSubstr("'capability'"));
  EXPECT_EQ(unmetNeed(half, {0, {.float16 = true}}), "");
  EXPECT_THAT(unmetNeed(compile("result[0].x = float(int64_t(n) * n);")),
              HasSubstr("'capability'"));
}

TEST(DriverRules, Limit) {
  const Shader shader =
      compile("big[lane] = data[lane]; barrier(); result[0] = big[n];", "shared vec4 big[1025];");
  EXPECT_THAT(unmetNeed(shader),
              HasSubstr("16400 bytes of shared memory, where the limit is 16384"));
  EXPECT_EQ(unmetNeed(shader, {}, {.sharedMemoryBytes = 16400}), "");
  const Shader plain = compile("result[0] = data[0];");
  EXPECT_THAT(unmetNeed(plain, {}, {.workgroupInvocations = 32}), HasSubstr("64 invocations"));
  EXPECT_THAT(unmetNeed(plain, {}, {.storageBuffers = 1}), HasSubstr("2 storage buffers"));
  EXPECT_THAT(unmetNeed(plain, {4}, {.workgroupSubgroups = 8}), HasSubstr("16 subgroups"));
}

TEST(DriverRules, FullSubgroups) {
  const Shader shader = compile("result[lane] = subgroupAdd(data[lane]);");
  EXPECT_THAT(unmetNeed(shader), HasSubstr("'full-subgroups'"));
  EXPECT_THAT(unmetNeed(shader, {128}), HasSubstr("'full-subgroups'"));
  EXPECT_EQ(unmetNeed(shader, {32}), "");
}

}  // namespace
}  // namespace vkc::spirv
