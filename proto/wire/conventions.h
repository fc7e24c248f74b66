// Predicates for the field conventions of common.proto.
#pragma once

#include "onset/v1/common.pb.h"

namespace onset {

inline bool IsInput(const google::protobuf::FieldDescriptor& field) {
  return field.options().GetExtension(v1::input);
}

inline bool IsShorthand(const google::protobuf::FieldDescriptor& field) {
  return field.options().GetExtension(v1::shorthand);
}

// A list that is written as a table keyed by name.
inline bool IsNamedList(const google::protobuf::FieldDescriptor& field) {
  const google::protobuf::Descriptor* type = field.message_type();
  return field.is_repeated() && type != nullptr && type->field_count() > 0 &&
         (field.is_map() || type->field(0)->name() == "name");
}

}  // namespace onset
