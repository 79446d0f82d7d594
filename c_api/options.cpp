#include "c_api/handles.hpp"

using namespace convlite;
using namespace convlite::c_api;

cvl_status cvl_options_create(cvl_options** options) {
  return create(options, "options", [] { return Options{}; });
}

void cvl_options_destroy(cvl_options* options) { delete options; }

cvl_status cvl_options_set_device(cvl_options* options, const char* device) {
  return guard([&] { need(options, "options").options.device = need_text(device, "device"); });
}

cvl_status cvl_options_set_precision(cvl_options* options, cvl_dtype precision) {
  return guard([&] {
    need(options, "options").options.precision = precision != 0 ? std::optional(to_dtype(precision)) : std::nullopt;
  });
}

cvl_status cvl_options_set_threads(cvl_options* options, int32_t threads) {
  return guard([&] { need(options, "options").options.threads = threads; });
}

cvl_status cvl_options_set_affinity(cvl_options* options, const int32_t* cores, size_t count) {
  return guard([&] {
    const std::span given = need_array(cores, count, "cores");
    need(options, "options").options.affinity.assign(given.begin(), given.end());
  });
}
