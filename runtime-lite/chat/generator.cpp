#include "runtime-lite/chat/generator.h"

#include <initializer_list>

namespace vkc::chat {
namespace {

enum StepInput : uint32_t { kTokens, kPosition, kPenalty, kStepInputCount };
enum DrawInput : uint32_t { kSettings, kUniforms, kTopK };
enum RecallOutput : uint32_t { kHistory, kEarliest };

/// A draft follows an earlier place where the sequence's last few tokens stood. One token alone
/// predicts too little to pay for the wider step.
constexpr size_t kShortestMatch = 2;
constexpr size_t kLongestMatch = 16;

vkc_status notAChat() {
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "the model is not this tokenizer's; load both from one bundle of `export --chat`");
}

bool holdsTokens(const vkc_tensor_info* tensor) {
  return tensor && tensor->dtype == VKC_DTYPE_INT32 && tensor->element_count > 0;
}

vkc_status readTokens(vkc_method* method, uint32_t output, Tokens& tokens) {
  const vkc_tensor_info* info = vkc_method_output(method, output);
  if (!holdsTokens(info)) return notAChat();
  VKC_CHAT_TRY(tokens.resize(info->element_count));
  return fromRuntime(vkc_method_get_output(method, output, tokens.begin(), info->byte_size));
}

template <typename T>
vkc_status setInput(vkc_method* method, uint32_t index, const T* values,
                    std::initializer_list<int64_t> shape) {
  VKC_CHAT_TRY(fromRuntime(vkc_method_set_input_shape(method, index, shape.begin(),
                                                      static_cast<uint32_t>(shape.size()))));
  const vkc_dtype dtype = std::is_same_v<T, float> ? VKC_DTYPE_FLOAT32 : VKC_DTYPE_INT32;
  const size_t bytes = vkc_method_input(method, index)->element_count * sizeof(T);
  return fromRuntime(vkc_method_set_input(method, index, dtype, values, bytes));
}

/// Submits both before it waits, unless the model has one run at a time, as under a time budget.
vkc_status runInOrder(vkc_method* first, vkc_method* second) {
  VKC_CHAT_TRY(fromRuntime(vkc_method_submit(first)));
  const bool isQueued = vkc_method_submit(second) == VKC_OK;
  const vkc_status status = fromRuntime(vkc_method_wait(first, VKC_WAIT_FOREVER));
  if (!isQueued) return status == VKC_OK ? fromRuntime(vkc_method_run(second)) : status;
  const vkc_status last = vkc_method_wait(second, VKC_WAIT_FOREVER);
  return status == VKC_OK ? fromRuntime(last) : status;
}

}  // namespace

vkc_status Generator::findStep(const char* name, Step& step) {
  if (vkc_model_find_method(model_, name, &step.method) != VKC_OK) return VKC_OK;
  if (vkc_method_input_count(step.method) != kStepInputCount) return notAChat();
  const vkc_tensor_info& tokens = *vkc_method_input(step.method, kTokens);
  const vkc_tensor_info* likeliest = vkc_method_output(step.method, 0);
  if (tokens.rank != 2 || tokens.max_shape[1] < 1 || !holdsTokens(likeliest)) return notAChat();
  step.takes = static_cast<uint32_t>(tokens.max_shape[1]);
  step.gives = static_cast<uint32_t>(likeliest->element_count);
  return VKC_OK;
}

vkc_status Generator::create() {
  VKC_CHAT_TRY(findStep("prefill", prefill_));
  VKC_CHAT_TRY(findStep("decode", decode_));
  VKC_CHAT_TRY(findStep("decode_greedily", decodeGreedily_));
  VKC_CHAT_TRY(findStep("verify", verify_));
  // A method that is missing is null, and so has no inputs or outputs.
  vkc_model_find_method(model_, "draw_from_all", &drawFromAll_);
  vkc_model_find_method(model_, "draw_from_top_k", &drawFromTopK_);
  vkc_model_find_method(model_, "recall", &recall_);
  const vkc_tensor_info* uniforms = vkc_method_input(drawFromAll_, kUniforms);
  const vkc_tensor_info* history = vkc_method_output(recall_, kHistory);
  const bool suits = prefill_.gives == 1 && decode_.gives == 1 && verify_.takes == verify_.gives &&
                     uniforms && uniforms->rank == 3 && drawFromTopK_ && holdsTokens(history) &&
                     history->element_count == tables_.context_length() &&
                     holdsTokens(vkc_method_output(recall_, kEarliest));
  return suits ? draft_.resize(verify_.takes) : notAChat();
}

vkc_status Generator::start(Tokens& prompt, const vkc_chat_options& options) {
  if (prompt.empty()) return fail(VKC_ERROR_INVALID_ARGUMENT, "the prompt has no token");
  const auto maxDraws =
      static_cast<uint32_t>(vkc_method_input(drawFromAll_, kUniforms)->max_shape[1]);
  VKC_CHAT_TRY(sampling_.configure(options, tables_.max_top_k(), maxDraws));
  if (prompt.size() >= tables_.context_length()) {
    return fail(VKC_ERROR_CONTEXT_FULL,
                "the messages have %zu tokens, which leaves no room in a context of %u",
                prompt.size(), tables_.context_length());
  }
  sequence_.swap(prompt);
  given_ = sequence_.size();
  counts_ = {static_cast<uint32_t>(given_)};
  speculates_ = options.speculate && verify_.method;
  cancelled_ = false;
  return VKC_OK;
}

vkc_status Generator::checkNotCancelled() const {
  return cancelled_ ? fail(VKC_ERROR_CANCELLED, "the reply was cancelled") : VKC_OK;
}

vkc_status Generator::next(int32_t& token) {
  if (given_ == sequence_.size()) {
    VKC_CHAT_TRY(given_ == counts_.prompt_tokens ? prefill() : decode());
  }
  token = sequence_[given_++];
  return VKC_OK;
}

vkc_status Generator::feed(const Step& step, const int32_t* tokens, uint32_t count,
                           uint32_t position) {
  VKC_CHAT_TRY(checkNotCancelled());
  const auto start = static_cast<int32_t>(position);
  VKC_CHAT_TRY(setInput(step.method, kTokens, tokens, {1, count}));
  VKC_CHAT_TRY(setInput(step.method, kPosition, &start, {}));
  return setInput(step.method, kPenalty, sampling_.penalty(), {1});
}

vkc_status Generator::sample(const Step& step, uint32_t position) {
  vkc_method* last = step.method;
  if (sampling_.isGreedy()) {
    VKC_CHAT_TRY(fromRuntime(vkc_method_run(last)));
  } else {
    const uint32_t perToken = sampling_.draws() * Sampling::kNumbersPerDraw;
    VKC_CHAT_TRY(uniforms_.resize(size_t{step.gives} * perToken));
    for (uint32_t i = 0; i < uniforms_.size(); ++i) {
      uniforms_[i] = sampling_.uniform(position + i / perToken, i % perToken);
    }
    const int32_t topK = sampling_.topK();
    last = topK > 0 ? drawFromTopK_ : drawFromAll_;
    if (topK > 0) VKC_CHAT_TRY(setInput(last, kTopK, &topK, {}));
    VKC_CHAT_TRY(setInput(last, kSettings, sampling_.settings(), {Sampling::kSettingCount}));
    VKC_CHAT_TRY(setInput(last, kUniforms, uniforms_.begin(),
                          {step.gives, sampling_.draws(), Sampling::kNumbersPerDraw}));
    VKC_CHAT_TRY(runInOrder(step.method, last));
  }
  VKC_CHAT_TRY(readTokens(last, 0, sampled_));
  return sampled_.size() == step.gives ? VKC_OK : notAChat();
}

/// The state itself says which tokens it holds, so the app may have reset or restored it.
vkc_status Generator::findReusable(uint32_t& count) {
  count = 0;
  // The model refuses to run if a cancelled run left its state half written.
  if (vkc_method_run(recall_) != VKC_OK) return fromRuntime(vkc_model_reset(model_));
  Tokens history;
  Tokens earliest;
  VKC_CHAT_TRY(readTokens(recall_, kHistory, history));
  VKC_CHAT_TRY(readTokens(recall_, kEarliest, earliest));
  // The last token is fed in any case, for its logits. No token equals the history's end mark.
  const size_t most = std::min(history.size(), sequence_.size() - 1);
  while (count < most && history[count] == sequence_[count]) ++count;
  if (static_cast<int32_t>(count) < earliest[0]) count = 0;
  return VKC_OK;
}

vkc_status Generator::prefill() {
  VKC_CHAT_TRY(findReusable(counts_.reused_tokens));
  const uint32_t end = counts_.prompt_tokens;
  for (uint32_t at = counts_.reused_tokens; at < end;) {
    const uint32_t count = std::min(end - at, prefill_.takes);
    VKC_CHAT_TRY(feed(prefill_, &sequence_[at], count, at));
    at += count;
    VKC_CHAT_TRY(at == end ? sample(prefill_, end) : fromRuntime(vkc_method_run(prefill_.method)));
  }
  return sequence_.push(sampled_[0]);
}

vkc_status Generator::decode() {
  ++counts_.steps;
  const auto last = static_cast<uint32_t>(sequence_.size() - 1);
  const uint32_t room = tables_.context_length() - last;
  if (speculates_ && verify_.takes <= room && draft()) {
    VKC_CHAT_TRY(feed(verify_, draft_.begin(), verify_.takes, last));
    VKC_CHAT_TRY(sample(verify_, last + 1));
    // A token counts if the guesses before it were what the model itself then drew.
    size_t count = 1;
    while (count < verify_.gives && sampled_[count - 1] == draft_[count]) ++count;
    return sequence_.append(sampled_.begin(), count);
  }
  const bool runsOn =
      decodeGreedily_.method && sampling_.isGreedy() && decodeGreedily_.gives <= room;
  const Step& step = runsOn ? decodeGreedily_ : decode_;
  VKC_CHAT_TRY(feed(step, &sequence_[last], 1, last));
  VKC_CHAT_TRY(sample(step, last + 1));
  return sequence_.append(sampled_.begin(), sampled_.size());
}

bool Generator::draft() {
  const size_t size = sequence_.size();
  size_t longest = 0;
  size_t source = 0;
  for (size_t end = size - 1; end > 0 && longest < kLongestMatch; --end) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           sequence_[end - 1 - length] == sequence_[size - 1 - length]) {
      ++length;
    }
    if (length <= longest) continue;
    longest = length;
    source = end;
  }
  if (longest < kShortestMatch) return false;
  draft_[0] = sequence_.back();
  // A source that runs into the end of the sequence repeats.
  for (size_t i = 1; i < draft_.size(); ++i)
    draft_[i] = sequence_[source + (i - 1) % (size - source)];
  return true;
}

}  // namespace vkc::chat
