#include "lite/devices.hpp"

#include "c_api/handles.hpp"
#include "lite/places.hpp"

using namespace convlite;
using namespace convlite::c_api;

const char* cvl_version() { return CONVLITE_VERSION; }

size_t cvl_device_count() {
  size_t count = 1;
  guard([&] { count = available_places().size(); });
  return count;
}

cvl_status cvl_device_at(size_t index, cvl_device* device) {
  return guard([&] {
    const std::vector<Place> places = available_places();
    require(index < places.size(), "there is no device ", index, " among ", places.size());
    need(device, "device") = to_device(places[index]);
  });
}

cvl_status cvl_device_parse(const char* text, cvl_device* device) {
  return guard([&] {
    const Place place = parse_place(need_text(text, "text"));
    require(place.index < CVL_DEVICE_CUDA, "there is no device ", place);
    need(device, "device") = to_device(place);
  });
}

cvl_status cvl_device_product(cvl_device device, const char** product) {
  return guard([&] { need(product, "product") = product_at(to_place(device)).c_str(); });
}

cvl_status cvl_stream_synchronize(cvl_device device, cvl_stream stream) {
  return guard([&] { stream_at(to_place(device), stream)->synchronize(); });
}

cvl_status cvl_stream_order(cvl_device device, cvl_stream first, cvl_stream second) {
  return guard([&] { order_streams(to_place(device), first, second); });
}
