#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "formats/weights.hpp"

namespace kiln::graph {

using Range = std::span<std::byte>;  ///< of device memory

/// Which of a GPU's tensors lie repacked. Whoever else touches their bytes has them put back first.
class RepackedTensors {
 public:
  explicit RepackedTensors(const Device& device) : engine_(jit::Engine::of(device)) {}

  /// The bytes that a buffer must give a tensor, so that it could be repacked there.
  [[nodiscard]] static std::size_t room_for(const WeightsShape& shape);
  [[nodiscard]] static bool fits(const WeightsShape& shape) { return quant::repacked_bytes(shape) <= room_for(shape); }

  /// Notes that the tensor was given room_for(). Nothing else tells: a client of rpc-server lays tensors out itself.
  void note_room(std::byte* data, const WeightsShape& shape) { padded_[data] = shape; }

  /// Rises whenever something that a bound program relies on has changed.
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }

  [[nodiscard]] bool may_repack(std::byte* data, const WeightsShape& shape) const;
  [[nodiscard]] const Weights* find(std::byte* data, const WeightsShape& shape) const;

  /// Nothing on the GPU may be using the tensor.
  const Weights& repack(std::byte* data, const WeightsShape& shape, quant::Repacker& repacker, std::byte* pinned);

  /// Puts the file's bytes back in every tensor that the range touches.
  void restore(Range range);

  /// If the range is a small part of a repacked tensor, gives the file's bytes of it, and leaves the tensor as it lies.
  /// A host may read a row of its embeddings for each token, so the last such tensor stays in the host's memory.
  [[nodiscard]] bool read_part(void* to, Range from);

  /// Does as restore(), but skips the work for a tensor that the range covers, and that is about to be overwritten.
  void prepare_to_write(Range range);

  /// Restores those in the range, and never repacks them again. Returns whether there were any.
  bool evict(Range range);

  /// Never repacks a tensor, whether or not it has been.
  void keep_plain(Range tensor);

  /// For memory that is cleared or freed.
  void forget(Range range);

 private:
  /// Returns the addresses of the tensors that were repacked.
  std::vector<std::byte*> release(Range range, bool overwritten);

  std::shared_ptr<jit::Engine> engine_;
  std::map<std::byte*, Weights> tensors_;
  std::map<std::byte*, WeightsShape> padded_;
  std::set<std::byte*> plain_;
  struct Original {
    std::byte* data = nullptr;
    std::vector<std::byte> bytes{};
  } original_{};  ///< of one of `tensors_`
  std::uint64_t epoch_ = 0;
};

}  // namespace kiln::graph
