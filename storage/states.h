// The enums that the store holds as text.
#pragma once

#include "base/enum_names.h"

namespace onset::storage {

// Of a job. A study is never kWaiting, kSkipped or kDeleted.
enum class State { kWaiting, kQueued, kRunning, kDone, kFailed, kCancelled, kSkipped, kDeleted };
inline constexpr EnumNames<State, 8> kStateNames = {
    {"waiting", "queued", "running", "done", "failed", "cancelled", "skipped", "deleted"}};

// Events other than the entry into a State.
enum class EventKind { kLog, kRetry };
inline constexpr EnumNames<EventKind, 2> kEventKindNames = {{"log", "retry"}};

enum class Role { kViewer, kMember, kAdmin, kWorker };
inline constexpr EnumNames<Role, 4> kRoleNames = {{"viewer", "member", "admin", "worker"}};

}  // namespace onset::storage
