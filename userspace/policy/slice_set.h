// A set of small numbers, one bit each. The network algebra cuts the ports into slices that no
// scope splits, and keeps the numbers of slices here, so a few scopes need only one word.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace capfence {

class SliceSet {
 public:
  struct Run {
    uint32_t begin;
    uint32_t end;  // One past the last.
  };

  // Empty, with room for the numbers below `size`. Sets that meet must have the same size.
  explicit SliceSet(size_t size) : words_(size / kWordBits + 1) {}

  void Add(Run run) { Assign(run, true); }
  void Add(const SliceSet& other);
  void Remove(Run run) { Assign(run, false); }
  void Remove(const SliceSet& other);
  void Keep(const SliceSet& other);

  // The least member that is at least `from`.
  std::optional<uint32_t> Next(uint32_t from = 0) const;

  // The longest run of members that holds `member`.
  Run RunAround(uint32_t member) const;

 private:
  static constexpr uint32_t kWordBits = 64;

  void Assign(Run run, bool member);

  std::vector<uint64_t> words_;  // The last bit is never set, so every run has an end.
};

}  // namespace capfence
