#include "graph/repacked.hpp"

#include <cstring>
#include <tuple>

namespace kiln::graph {
namespace {

bool is_same(const WeightsShape& a, const WeightsShape& b) {
  return std::tie(a.format, a.rows, a.columns, a.matrices) == std::tie(b.format, b.rows, b.columns, b.matrices);
}

}  // namespace

// Floats get no padding, or every mask and input would.
std::size_t RepackedTensors::room_for(const WeightsShape& shape) {
  // A float tensor may as well be a cache or a mask, so it gets room only where that costs little.
  constexpr std::size_t least_bytes_for_each_of_padding = 64;
  const std::size_t plain = quant::file_bytes(shape), repacked = quant::repacked_bytes(shape);
  return block_length(shape.format) > 1 || repacked <= plain + plain / least_bytes_for_each_of_padding ? repacked
                                                                                                       : plain;
}

bool RepackedTensors::may_repack(std::byte* data, const WeightsShape& shape) const {
  const auto noted = padded_.find(data);
  const bool has_room = noted != padded_.end() && is_same(noted->second, shape);
  return (has_room || quant::repacked_bytes(shape) <= quant::file_bytes(shape)) && cuda::address(data) % 16 == 0 &&
         !plain_.contains(data);
}

const Weights* RepackedTensors::find(std::byte* data, const WeightsShape& shape) const {
  const auto found = tensors_.find(data);
  return found != tensors_.end() && is_same(found->second.shape(), shape) ? &found->second : nullptr;
}

const Weights& RepackedTensors::repack(std::byte* data, const WeightsShape& shape, quant::Repacker& repacker,
                                       std::byte* pinned) {
  restore({data, quant::repacked_bytes(shape)});
  ++epoch_;
  return tensors_.emplace(data, repacker.in_place(shape, data, pinned)).first->second;
}

void RepackedTensors::restore(Range range) { release(range, false); }

bool RepackedTensors::read_part(void* to, Range from) {
  const auto after = tensors_.upper_bound(from.data());
  if (after == tensors_.begin()) return false;
  const auto& [data, weights] = *std::prev(after);
  const std::size_t size = quant::file_bytes(weights.shape()),
                    offset = cuda::address(from.data()) - cuda::address(data);
  if (offset + from.size() > size || from.size() > size / 2) return false;
  if (original_.data != data) {
    original_ = {nullptr, std::vector<std::byte>(size)};
    const auto scope = engine_->enter();
    engine_->driver().context_synchronize();
    weights.download(original_.bytes);
    original_.data = data;
  }
  std::memcpy(to, original_.bytes.data() + offset, from.size());
  return true;
}

void RepackedTensors::prepare_to_write(Range range) { release(range, true); }

bool RepackedTensors::evict(Range range) {
  const std::vector<std::byte*> restored = release(range, false);
  plain_.insert(restored.begin(), restored.end());
  return !restored.empty();
}

void RepackedTensors::keep_plain(Range tensor) {
  evict(tensor);
  plain_.insert(tensor.data());
}

void RepackedTensors::forget(Range range) {
  std::byte* const end = range.data() + range.size();
  const auto known = [&] { return tensors_.size() + padded_.size() + plain_.size(); };
  const std::size_t before = known();
  tensors_.erase(tensors_.lower_bound(range.data()), tensors_.lower_bound(end));
  padded_.erase(padded_.lower_bound(range.data()), padded_.lower_bound(end));
  plain_.erase(plain_.lower_bound(range.data()), plain_.lower_bound(end));
  if (!tensors_.contains(original_.data)) original_ = {};
  if (known() < before) ++epoch_;  // the freeing of other memory leaves every program right
}

std::vector<std::byte*> RepackedTensors::release(Range range, bool overwritten) {
  std::vector<std::byte*> released;
  if (range.empty()) return released;
  std::byte* const end = range.data() + range.size();
  for (auto next = tensors_.lower_bound(end); next != tensors_.begin();) {
    const auto& [data, weights] = *std::prev(next);
    if (data + quant::repacked_bytes(weights.shape()) <= range.data()) break;
    const auto scope = engine_->enter();
    const cuda::Driver& driver = engine_->driver();
    driver.context_synchronize();
    const std::size_t size = quant::file_bytes(weights.shape());
    if (!overwritten || data < range.data() || data + size > end) {
      std::vector<std::byte> bytes(size);
      weights.download(bytes);
      driver.copy_to_device(cuda::address(data), bytes.data(), size);
      driver.context_synchronize();
    }
    if (original_.data == data) original_ = {};
    released.push_back(data);
    next = tensors_.erase(std::prev(next));
    ++epoch_;
  }
  return released;
}

}  // namespace kiln::graph
