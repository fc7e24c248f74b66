// Conversions between the element types of files and of results.
#pragma once

#include "absl/strings/ascii.h"
#include "proto/wire/arrays.h"
#include "workers/formats/stack.h"

namespace onset::files {

inline v1::ElementType ToElementType(Element element) {
  v1::ElementType type = v1::ELEMENT_TYPE_UNSPECIFIED;
  v1::ElementType_Parse(absl::AsciiStrToUpper(FormatElement(element)), &type);
  return type;
}

inline Element ToElement(v1::ElementType type) {
  return {static_cast<ElementKind>(absl::ascii_tolower(v1::ElementType_Name(type)[0])),
          static_cast<int>(GetElementSize(type))};
}

}  // namespace onset::files
