#include "graph/kernel.hpp"

#include "graph/backend.hpp"

namespace convlite {

int64_t Operand::pixel_pitch() const {
  for (const int axis : {3, 2, 0}) {
    if (shape[axis] > 1) return strides[axis];
  }
  return round_up(shape[1], kVectorAlignment);
}

bool satisfies(const Operand& operand, const Format& format) {
  if (format.order == Format::Any || format.order == Format::Packed || operand.shape.count() == 0) return true;
  if (operand.alignment < std::min(format.alignment, kVectorAlignment)) return false;
  if (format.order == Format::RowMajor) return operand.is_row_major();
  const Shape& shape = operand.shape;
  if (shape.rank() != 4) return false;
  const int64_t pitch = operand.pixel_pitch();
  const Shape expected{shape[2] * shape[3] * pitch, 1, shape[3] * pitch, pitch};
  for (int axis = 0; axis < 4; ++axis) {
    if (shape[axis] > 1 && operand.strides[axis] != expected[axis]) return false;
  }
  return pitch >= shape[1] && byte_size(operand.dtype, pitch) % std::min(format.alignment, kVectorAlignment) == 0;
}

const Operand& Problem::input(size_t index) const {
  static const Operand* const absent = new Operand;
  return index < inputs.size() ? inputs[index] : *absent;
}

Tensor Workshop::upload(const Tensor& tensor) const {
  const Layout::Extent extent = tensor.extent();
  const bool usable_in_place = place.is_host() && reinterpret_cast<uintptr_t>(tensor.data) % kVectorAlignment == 0;
  if (usable_in_place) return tensor;
  return constants.derive("upload", {tensor}, [&]() -> std::vector<Tensor> {
    const int64_t lead = round_up(-extent.begin, kVectorAlignment);
    const std::shared_ptr<void> memory = allocator.allocate(lead + round_up(extent.end, kVectorAlignment));
    char* data = static_cast<char*>(memory.get()) + lead;
    stream.copy(tensor.as<char>() + extent.begin, data + extent.begin, extent.size());
    return {{tensor, data, memory, place}};
  })[0];
}

std::vector<void*> Workshop::stage(const std::vector<Tensor>& tensors) {
  const auto extent_of = [](const Tensor& tensor) { return tensor ? tensor.extent() : Layout::Extent{}; };
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += round_up(extent_of(tensor).size(), kVectorAlignment);
  if (bytes > staging_bytes) {
    stream.synchronize();
    staging = nullptr;
    constexpr int64_t kLeastBytes = int64_t{2} << 20;  // A whole page, which leaves no hole among the small weights.
    staging_bytes = std::max(2 * bytes, kLeastBytes);
    staging = backend.device()->allocator()->allocate(staging_bytes);  // `allocator` is for what stays.
  }
  std::vector<void*> addresses;
  char* next = static_cast<char*>(staging.get());
  for (const Tensor& tensor : tensors) {
    const Layout::Extent extent = extent_of(tensor);
    stream.copy(tensor.as<char>() + extent.begin, next, extent.size());
    addresses.push_back(tensor ? next - extent.begin : nullptr);
    next += round_up(extent.size(), kVectorAlignment);
  }
  return addresses;
}

const Kernel kReferenceKernel{
    .name = "reference",
    .accepts = [](const Problem&) { return true; },
    .format = nullptr,
    .prepare = [](const Problem& problem, Workshop&) -> Launch {
      return {[problem](const Call& call) {
        const auto bind = [](const std::vector<Operand>& operands, void* const* addresses) {
          std::vector<Tensor> tensors;
          tensors.reserve(operands.size());
          for (const Operand& operand : operands) tensors.push_back({operand, *addresses++});
          return tensors;
        };
        problem.op.reference(bind(problem.inputs, call.inputs), bind(problem.outputs, call.outputs));
      }};
    },
};

}  // namespace convlite
