#include "lite/places.hpp"

#include <map>

#include "core/process.hpp"
#include "lite/devices.hpp"

namespace convlite {
namespace {

struct Opened {
  std::shared_ptr<Device> device;
  std::string product;
  Mutex mutex;
  std::map<void*, std::unique_ptr<Stream>> streams;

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

Stream& stream_at(Place place, void* native) {
  Opened& opened = open(place);
  const std::lock_guard lock(opened.mutex);
  std::unique_ptr<Stream>& stream = opened.streams[native];
  if (!stream) stream = opened.device->open_stream(native);
  return *stream;
}

void order_streams(Place place, void* first, void* second) {
  if (first == second) return;
  Stream& stream = stream_at(place, first);
  const std::lock_guard lock(open(place).mutex);
  stream.precede(second);
}

}  // namespace convlite
