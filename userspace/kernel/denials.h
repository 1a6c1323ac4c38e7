// The ring of denial records, and the words for what is in one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernel/maps.h"
#include "policy/reason.h"

namespace capfence {

struct Denial : cf_denial {
  std::string text;
  // 0, or 1 + the index in cf_repeats where the hooks count repeats of this denial.
  uint64_t repeat = 0;
};

Denial DecodeDenial(std::string_view record);

// Unlike libbpf's reader, this one leaves records in the ring until they are safe in the log.
class DenialRing {
 public:
  static Result<DenialRing> Open(const Programs& programs);
  // `consumer` is one page. `producer` is one page, and then the `size` bytes of data twice over.
  DenialRing(int fd, size_t size, Mapping consumer, Mapping producer)
      : fd_(fd), size_(size), consumer_(std::move(consumer)), producer_(std::move(producer)) {}

  int fd() const { return fd_; }  // Readable while there are records.

  // Positions are counts of bytes, and never wrap.
  uint64_t Produced() const;
  uint64_t Consumed() const;

  struct Batch {
    std::vector<Denial> denials;
    uint64_t end = 0;
  };
  // It stops before one that was judged at a later fence than `until`.
  Batch Peek(size_t most, Fence until = kNever) const;
  void Consume(const Batch& batch);

 private:
  int fd_ = -1;
  size_t size_ = 0;
  size_t page_ = getpagesize();
  Mapping consumer_;
  Mapping producer_;  // It has the data twice so that no record is split.
};

inline constexpr const char* kTapCommand = "tap";                  // A guest's packet has no task.
inline constexpr std::string_view kForgedSource = "packet from ";  // The address follows.

std::string_view ClassOf(const cf_denial& denial);
std::string ErrnoOf(const cf_denial& denial);
std::string CommandOf(const cf_denial& denial);
std::string ObjectOf(const Denial& denial);

}  // namespace capfence
