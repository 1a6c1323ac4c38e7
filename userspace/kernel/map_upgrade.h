// Takes over the maps that an earlier daemon pinned, as the manifest says.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "kernel/manifest.h"

struct bpf_map;
struct bpf_object;

namespace capfence {

// For a map of maps, the value is that of the inner ones.
MapLayout LayoutOf(const bpf_object* object, bpf_map* map);

class MapTakeover {
 public:
  // Before the object is loaded: gives it the maps that are kept. No pinned map is changed.
  static Result<MapTakeover> Begin(bpf_object* object, const std::string& pin_dir,
                                   uint32_t version);
  // After that: fills the maps that are rebuilt.
  Result<> Finish() const;

 private:
  struct Rebuilt {
    bpf_map* map;
    Fd pinned;
    uint32_t pinned_value_size;
    LayoutConverter converter;
  };

  Result<> Take(bpf_object* object, const ManifestEntry& entry, const std::string& path,
                uint32_t version);

  std::vector<Rebuilt> rebuilt_;
};

}  // namespace capfence
