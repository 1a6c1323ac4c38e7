// Where each field of a map's key or value lies, as its BTF says.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

struct btf;

namespace capfence {

// A number. Structs, unions and arrays are spelt out, as in "classes[2].ceiling".
struct MapField {
  std::string name;
  uint32_t offset = 0;
  uint32_t size = 0;
  bool operator==(const MapField&) const = default;
};

struct TypeLayout {
  uint32_t size = 0;
  std::vector<MapField> fields;
};

struct MapLayout {
  uint32_t type = 0;  // A bpf_map_type.
  TypeLayout key;
  TypeLayout value;
};

// With no fields if there is no BTF, as for a ring.
TypeLayout DescribeType(const btf* types, uint32_t type_id, uint32_t size);

// Whether `ours` reads the first `bytes` of what was written as `pinned` rightly. A field may be
// renamed where it stands, and one called `unused` may be put to any use. The error names the first
// field that moved.
Result<> CheckSameLayout(const TypeLayout& pinned, const TypeLayout& ours,
                         uint32_t bytes = UINT32_MAX);

// Copies values from one layout to another, field by field. A new field is left as it is.
class LayoutConverter {
 public:
  // Fails if a field would be dropped or cut short.
  static Result<LayoutConverter> Between(const TypeLayout& from, const TypeLayout& to);
  void Convert(std::span<const std::byte> from, std::span<std::byte> to) const;

 private:
  struct Copy {
    uint32_t from = 0;
    uint32_t to = 0;
    uint32_t size = 0;
  };
  std::vector<Copy> copies_;
};

}  // namespace capfence
