// A dispatch has no parameters of its own but its numbers of workgroups. So the nth member of a set
// lays its workgroups out in n layers, and the shader picks its sizes by that number.
#include "compiler/codegen/shared_shaders.h"

#include <map>

#include "compiler/support/error.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace vkc {
namespace {

/// What sharableSize writes before the number, and what starts the macros of a shader.
constexpr llvm::StringLiteral kMark = "SHARABLE(";
constexpr llvm::StringLiteral kFirstMacro = "#define ";
/// Each has a bit of a mask. More members would also mean more selections in each invocation.
constexpr size_t kMostMembers = 16;

using Sizes = std::vector<int64_t>;

/// A text as the pieces around its sizes, of which there is one fewer.
struct CutText {
  std::vector<llvm::StringRef> pieces;
  Sizes sizes;

  explicit CutText(llvm::StringRef text) {
    for (size_t from = 0, at = 0; (at = text.find(kMark, from)) != llvm::StringRef::npos;) {
      llvm::StringRef rest = text.drop_front(at + kMark.size());
      int64_t size = 0;
      // The macro's own definition has no number.
      if (rest.consumeInteger(10, size)) {
        from = at + 1;
        continue;
      }
      pieces.push_back(text.take_front(at));
      sizes.push_back(size);
      text = rest.drop_front();
      from = 0;
    }
    pieces.push_back(text);
  }
};

struct Member {
  Sizes sizes;
  std::vector<ShaderSource*> shaders;
};

/// The GLSL that gives each member its own of the `values`.
std::string selection(const Sizes& values) {
  llvm::MapVector<int64_t, uint32_t> masks;
  for (size_t member = 0; member < values.size(); ++member) masks[values[member]] |= 1U << member;
  std::string text = concat("(", masks.front().first, ")");
  for (const auto& [value, mask] : llvm::drop_begin(masks))
    text = concat("mix(", text, ", ", value, ", isAmong(", mask, "u))");
  return text;
}

void share(ArrayRef<Member> members) {
  const CutText first(members.front().shaders.front()->glsl);
  std::string glsl;
  for (size_t i = 0; i < first.sizes.size(); ++i) {
    Sizes values;
    for (const Member& member : members) values.push_back(member.sizes[i]);
    glsl += concat(first.pieces[i], selection(values));
  }
  glsl += first.pieces.back();
  glsl.insert(glsl.find(kFirstMacro), "#define IS_SHARED\n");
  for (const auto& member : llvm::enumerate(members)) {
    const auto layers = static_cast<int64_t>(member.index()) + 1;
    for (ShaderSource* shader : member.value().shaders) {
      shader->glsl = glsl;
      shader->groups = {ceilDiv(shader->groups[0], layers), layers, 1};
    }
  }
}

}  // namespace

std::string sharableSize(int64_t size) { return concat(kMark, size, ")"); }

void shareShaders(ArrayRef<ShaderSource*> shaders) {
  llvm::StringMap<std::vector<Member>> sets;
  for (ShaderSource* shader : shaders) {
    // Its layers already number its slices, or hold more workgroups than one axis can.
    if (shader->sliceGroups != 0 || shader->groups[1] != 1) continue;
    CutText text(shader->glsl);
    std::vector<Member>& members = sets[llvm::join(text.pieces, kMark)];
    auto member =
        llvm::find_if(members, [&](const Member& each) { return each.sizes == text.sizes; });
    if (member == members.end()) member = members.insert(member, {std::move(text.sizes)});
    member->shaders.push_back(shader);
  }
  for (const auto& set : sets) {
    for (ArrayRef<Member> rest = set.second; rest.size() > 1;) {
      const ArrayRef<Member> members = rest.take_front(kMostMembers);
      share(members);
      rest = rest.drop_front(members.size());
    }
  }
}

}  // namespace vkc
