#include "policy/slice_set.h"

#include <algorithm>
#include <bit>

namespace capfence {
namespace {

constexpr uint64_t kAll = ~uint64_t{0};

}  // namespace

void SliceSet::Assign(Run run, bool member) {
  while (run.begin < run.end) {
    const uint32_t offset = run.begin % kWordBits;
    const uint32_t count = std::min(kWordBits - offset, run.end - run.begin);
    const uint64_t mask = kAll >> (kWordBits - count) << offset;
    uint64_t& word = words_[run.begin / kWordBits];
    word = member ? word | mask : word & ~mask;
    run.begin += count;
  }
}

void SliceSet::Add(const SliceSet& other) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
}

void SliceSet::Remove(const SliceSet& other) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] &= ~other.words_[i];
}

void SliceSet::Keep(const SliceSet& other) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
}

std::optional<uint32_t> SliceSet::Next(uint32_t from) const {
  uint64_t mask = kAll << from % kWordBits;
  for (uint32_t i = from / kWordBits; i < words_.size(); ++i, mask = kAll) {
    if (const uint64_t word = words_[i] & mask) return i * kWordBits + std::countr_zero(word);
  }
  return std::nullopt;
}

SliceSet::Run SliceSet::RunAround(uint32_t member) const {
  const uint64_t from_member = kAll << member % kWordBits;

  uint32_t low = member / kWordBits;
  uint64_t gaps_below = ~words_[low] & ~from_member;
  while (gaps_below == 0 && low > 0) gaps_below = ~words_[--low];

  uint32_t high = member / kWordBits;
  uint64_t gaps_above = ~words_[high] & from_member;
  while (gaps_above == 0) gaps_above = ~words_[++high];

  return {(low + 1) * kWordBits - std::countl_zero(gaps_below),
          high * kWordBits + std::countr_zero(gaps_above)};
}

}  // namespace capfence
