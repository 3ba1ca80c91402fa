#include "runtime-lite/chat/prompt.h"

#include <ctime>

#include "runtime-lite/chat/encode.h"
#include "runtime-lite/chat/utf8.h"

namespace vkc::chat {
namespace {

vkc_status findJoint(const Template& format, Role before, Role after, const Joint*& joint) {
  for (const Joint* each : *format.joints()) {
    joint = each;
    if (each->before() == before && each->after() == after) return VKC_OK;
  }
  if (after == Role::Reply) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the last message must be the user's");
  }
  if (before == Role::Start) {
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "this model's conversations cannot start with a message of the %s's",
                nameOf(after));
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT,
              "for this model, a message of the %s's cannot follow one of the %s's", nameOf(after),
              nameOf(before));
}

/// What the template keeps of a message between two joints.
std::string_view keptOf(const Template& format, const Message& message, const Joint& before,
                        const Joint& after) {
  for (const Cut* cut : *format.cuts()) {
    if (cut->role() != message.role) continue;
    const size_t at = message.text.rfind(viewOf(cut->marker()));
    if (at == std::string_view::npos) continue;
    const std::string_view rest = message.text.substr(at + cut->marker()->size());
    return stripEnd(stripStart(rest, viewOf(cut->strips_start())), viewOf(cut->strips_end()));
  }
  return stripEnd(stripStart(message.text, viewOf(before.eats_after())),
                  viewOf(after.eats_before()));
}

vkc_status checkSystemMessage(const Template& format, std::string_view text) {
  // Some templates take it for none, and others do not.
  if (text.empty()) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "the system message is empty; leave it out");
  }
  for (const flatbuffers::String* word : *format.system_switches()) {
    if (text.find(viewOf(word)) == std::string_view::npos) continue;
    return fail(VKC_ERROR_INVALID_ARGUMENT,
                "'%s' in a system message is a switch of this model's template, which was resolved "
                "at export; leave it out",
                word->c_str());
  }
  return VKC_OK;
}

/// Text that knows which of its bytes are the template's.
struct Prompt {
  vkc_status add(std::string_view part, bool ofTemplate) {
    VKC_CHAT_TRY(text.add(part));
    VKC_CHAT_TRY(isTemplate.resize(text.size()));
    std::fill(isTemplate.end() - part.size(), isTemplate.end(), ofTemplate);
    return VKC_OK;
  }

  vkc_status addDate(const char* format) {
    const std::time_t now = std::time(nullptr);
    std::tm local = {};
#ifdef _WIN32
    localtime_s(&local, &now);
#else
    localtime_r(&now, &local);
#endif
    char date[128];
    return add({date, std::strftime(date, sizeof date, format, &local)}, /*ofTemplate=*/true);
  }

  vkc_status add(const Joint& joint) {
    for (uint32_t i = 0; i < joint.parts()->size(); ++i) {
      const flatbuffers::String* part = joint.parts()->Get(i);
      VKC_CHAT_TRY(i % 2 == 0 ? add(viewOf(part), /*ofTemplate=*/true) : addDate(part->c_str()));
    }
    return VKC_OK;
  }

  Text text;
  List<bool> isTemplate;
};

}  // namespace

const char* nameOf(Role role) {
  return role == Role::System ? "system" : role == Role::User ? "user" : "assistant";
}

vkc_status readMessage(const vkc_message& given, Message& message) {
  if (!given.role || !given.text) {
    return fail(VKC_ERROR_INVALID_ARGUMENT, "a message has a null role or text");
  }
  for (const Role role : {Role::System, Role::User, Role::Assistant}) {
    message = {role, given.text};
    if (std::strcmp(given.role, nameOf(role)) == 0) return checkUtf8(given.text, "the message");
  }
  return fail(VKC_ERROR_INVALID_ARGUMENT, "a role is system, user or assistant, not '%s'",
              given.role);
}

vkc_status encodePrompt(const Tables& tables, const List<Message>& messages, Tokens& tokens) {
  const Template& format = *tables.chat_template();
  const Message* first = messages.begin();
  const Message* end = messages.end();
  if (format.continues_text() && first != end && first->role != Role::System) first = end - 1;
  const auto roleAt = [&](const Message* at) { return at == end ? Role::Reply : at->role; };

  Prompt prompt;
  const Joint* joint = nullptr;
  VKC_CHAT_TRY(findJoint(format, Role::Start, roleAt(first), joint));
  VKC_CHAT_TRY(prompt.add(*joint));
  for (const Message* message = first; message != end; ++message) {
    const Joint& before = *joint;
    VKC_CHAT_TRY(findJoint(format, message->role, roleAt(message + 1), joint));
    const std::string_view kept = keptOf(format, *message, before, *joint);
    if (message->role == Role::System) VKC_CHAT_TRY(checkSystemMessage(format, kept));
    VKC_CHAT_TRY(prompt.add(kept, /*ofTemplate=*/false));
    VKC_CHAT_TRY(prompt.add(*joint));
  }
  return encode(tables, prompt.text.view(), prompt.isTemplate.begin(), tokens);
}

}  // namespace vkc::chat
