#include "c_api/handles.hpp"

using namespace convlite;
using namespace convlite::c_api;

namespace {

static_assert(CVL_ALIGNMENT == kAllocationAlignment);

class UserAllocator final : public Allocator, public std::enable_shared_from_this<UserAllocator> {
 public:
  UserAllocator(cvl_allocate_fn allocate, cvl_deallocate_fn deallocate)
      : allocate_(allocate), deallocate_(deallocate) {}

  std::shared_ptr<void> allocate(size_t bytes) override {
    const size_t size = round_up(std::max<size_t>(bytes, 1), kAllocationAlignment);
    void* memory = nullptr;
    try {
      call_back([&] {
        memory = allocate_(data.user(), size, kAllocationAlignment);
        return memory != nullptr ? CVL_OK : CVL_OUT_OF_MEMORY;
      });
    } catch (const Error& error) {
      throw error.within(text("the allocator gave none of ", size, " bytes"));
    }
    std::shared_ptr<void> owned(memory, [self = shared_from_this(), size](void* block) {
      guard([&] { self->deallocate_(self->data.user(), block, size); });
    });
    require(reinterpret_cast<uintptr_t>(memory) % kAllocationAlignment == 0,
            "the allocator's memory is not aligned to ", kAllocationAlignment, " bytes");
    return owned;
  }

  UserData data;

 private:
  cvl_allocate_fn allocate_;
  cvl_deallocate_fn deallocate_;
};

}  // namespace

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

cvl_status cvl_options_set_allocator(cvl_options* options, cvl_allocate_fn allocate, cvl_deallocate_fn deallocate,
                                     cvl_release_fn release, void* user) {
  return guard([&] {
    const auto allocator = std::make_shared<UserAllocator>(need(allocate, "allocate"), need(deallocate, "deallocate"));
    need(options, "options").options.allocator = allocator;
    allocator->data.adopt(user, release);
  });
}

cvl_status cvl_options_set_log(cvl_options* options, cvl_log_fn log, cvl_release_fn release, void* user) {
  return guard([&] {
    const auto data = std::make_shared<UserData>();
    need(options, "options").options.log = [log = &need(log, "log"), data](LogLevel level, const std::string& message) {
      guard([&] { log(data->user(), cvl_log_level(level), message.c_str()); });
    };
    data->adopt(user, release);
  });
}
