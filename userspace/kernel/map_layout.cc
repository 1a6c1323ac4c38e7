#include "kernel/map_layout.h"

#include <bpf/btf.h>

#include <algorithm>

namespace capfence {
namespace {

void AddFields(const btf* types, uint32_t type_id, const std::string& name, uint32_t offset,
               std::vector<MapField>& fields) {
  const auto size_of = [&](uint32_t id) {
    return static_cast<uint32_t>(btf__resolve_size(types, id));
  };
  const btf_type* type = btf__type_by_id(types, btf__resolve_type(types, type_id));
  if (btf_is_composite(type)) {
    for (uint32_t i = 0; i < btf_vlen(type); ++i) {
      const btf_member& member = btf_members(type)[i];
      const std::string_view own = btf__name_by_offset(types, member.name_off);
      AddFields(types, member.type,
                fmt::format("{}{}{}", name, name.empty() || own.empty() ? "" : ".", own),
                offset + btf_member_bit_offset(type, i) / 8, fields);
    }
  } else if (btf_is_array(type)) {
    const auto* array = btf_array(type);
    for (uint32_t i = 0; i < array->nelems; ++i) {
      AddFields(types, array->type, fmt::format("{}[{}]", name, i),
                offset + i * size_of(array->type), fields);
    }
  } else {
    fields.push_back({name, offset, size_of(type_id)});
  }
}

const MapField* FindField(const TypeLayout& layout, const std::string& name) {
  const auto found = std::ranges::find(layout.fields, name, &MapField::name);
  return found != layout.fields.end() ? &*found : nullptr;
}

// The field of `ours` with the same name, or else a new name at the same place.
const MapField* SuccessorOf(const MapField& old, const TypeLayout& pinned, const TypeLayout& ours) {
  if (const MapField* same = FindField(ours, old.name)) return same;
  const auto renamed = std::ranges::find_if(ours.fields, [&](const MapField& field) {
    return field.offset == old.offset && field.size == old.size &&
           FindField(pinned, field.name) == nullptr;
  });
  return renamed != ours.fields.end() ? &*renamed : nullptr;
}

bool IsUnused(const MapField& field) { return field.name.find("unused") != std::string::npos; }

}  // namespace

TypeLayout DescribeType(const btf* types, uint32_t type_id, uint32_t size) {
  TypeLayout layout{size};
  if (types != nullptr && type_id != 0) AddFields(types, type_id, "", 0, layout.fields);
  return layout;
}

Result<> CheckSameLayout(const TypeLayout& pinned, const TypeLayout& ours, uint32_t bytes) {
  if (pinned.size != ours.size) {
    return Fail(Code::kSystem, "it has {} bytes, not {}", pinned.size, ours.size);
  }
  for (const MapField& old : pinned.fields) {
    if (old.offset >= bytes || IsUnused(old)) continue;
    const MapField* field = SuccessorOf(old, pinned, ours);
    if (field == nullptr || field->offset != old.offset || field->size != old.size) {
      return Fail(Code::kSystem, "its field {} is not where this version has it", old.name);
    }
  }
  return {};
}

Result<LayoutConverter> LayoutConverter::Between(const TypeLayout& from, const TypeLayout& to) {
  if (from.fields.empty()) return Fail(Code::kSystem, "its fields are not described");
  LayoutConverter converter;
  for (const MapField& old : from.fields) {
    if (IsUnused(old)) continue;
    const MapField* field = SuccessorOf(old, from, to);
    if (field == nullptr || field->size != old.size) {
      return Fail(Code::kSystem, "this version has no place for its field {}", old.name);
    }
    converter.copies_.push_back({old.offset, field->offset, old.size});
  }
  return converter;
}

void LayoutConverter::Convert(std::span<const std::byte> from, std::span<std::byte> to) const {
  for (const Copy& copy : copies_) {
    std::ranges::copy(from.subspan(copy.from, copy.size), to.subspan(copy.to, copy.size).begin());
  }
}

}  // namespace capfence
