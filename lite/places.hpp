// The process's own devices and streams, for work that belongs to no model.
#pragma once

#include "core/device.hpp"

namespace convlite {

/// Fails with the cause where the device cannot be used.
const Device& device_at(Place place);
const std::string& product_at(Place place);

/// The user's stream `native`. All threads share it, so they order it with `order_streams` and not with `precede`.
std::shared_ptr<Stream> stream_at(Place place, void* native);
/// Makes later work on the native stream `second` wait for the work queued on `first` so far.
void order_streams(Place place, void* first, void* second);

}  // namespace convlite
