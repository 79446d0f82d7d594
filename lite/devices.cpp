#include "lite/devices.hpp"

#include <charconv>

#include "cpu/backend.hpp"
#include "cuda/backend.hpp"

namespace convlite {

std::vector<Place> available_places() {
  std::vector<Place> places{Place{}};
  for (const int index : cuda::usable_devices()) places.push_back({Place::Kind::Cuda, index});
  return places;
}

Place parse_place(const std::string& device) {
  if (device == "cpu") return {};
  if (device == "cuda") return {Place::Kind::Cuda, 0};
  if (device == "auto") {
    const std::vector<Place> places = available_places();
    return places[places.size() > 1 ? 1 : 0];
  }
  constexpr std::string_view kPrefix = "cuda:";
  int index = -1;
  const char* end = device.data() + device.size();
  const bool parsed =
      device.starts_with(kPrefix) && std::from_chars(device.data() + kPrefix.size(), end, index).ptr == end;
  require(parsed && index >= 0, "unknown device \"", device, R"(": use "cpu", "cuda", "cuda:N" or "auto")");
  return {Place::Kind::Cuda, index};
}

std::shared_ptr<Backend> open_backend(const Options& options) {
  require(options.threads >= 0, "threads is ", options.threads, ", but must not be negative");
  if (options.precision) {
    require(*options.precision == DType::F32 || is_half(*options.precision), "precision ", *options.precision,
            " is not one of float32, float16 and bfloat16");
  }
  if (options.device == "reference") return make_reference_backend();
  const Place place = parse_place(options.device);
  return place.is_host() ? cpu::make_backend({options.threads, options.affinity}, options.precision)
                         : cuda::make_backend(place.index);
}

}  // namespace convlite
