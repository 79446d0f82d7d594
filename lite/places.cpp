#include "lite/places.hpp"

#include <map>

#include "core/process.hpp"
#include "cuda/backend.hpp"
#include "lite/devices.hpp"
#include "lite/recent.hpp"

namespace convlite {
namespace {

constexpr size_t kStreamsKept = 16;

struct Opened {
  std::shared_ptr<Device> device;
  std::string product;
  Mutex mutex;
  Recent<std::shared_ptr<Stream>, kStreamsKept> streams;

  explicit Opened(Place place) : device(open_backend({to_string(place)})->device()), product(device->name()) {}
};

Opened& open(Place place) {
  static auto& mutex = *new Mutex;
  static auto& opened = *new std::map<int, Opened>;
  const std::lock_guard lock(mutex);
  return opened.try_emplace(place.is_host() ? -1 : place.index, place).first->second;
}

}  // namespace

const Device& device_at(Place place) { return place.is_host() ? *host_device() : *open(place).device; }

const std::string& product_at(Place place) { return open(place).product; }

std::shared_ptr<Stream> stream_at(Place place, void* native) {
  if (place.is_host()) {
    static Stream* const stateless = host_device()->open_stream(std::nullopt).release();
    return {std::shared_ptr<void>(), stateless};
  }
  Opened& opened = open(place);
  const std::lock_guard lock(opened.mutex);
  const auto* known =
      opened.streams.find([&](const std::shared_ptr<Stream>& each) { return each->native() == native; });
  return known != nullptr ? *known : opened.streams.add(cuda::borrow_stream(*opened.device, native));
}

void order_streams(Place place, void* first, void* second) {
  if (first == second) return;
  const std::shared_ptr<Stream> stream = stream_at(place, first);
  const std::lock_guard lock(open(place).mutex);
  stream->precede(second);
}

}  // namespace convlite
