#include <array>
#include <new>

#include "c_api/guard.hpp"

namespace convlite::c_api {
namespace {

// Fixed, so that reporting a failure cannot fail, even as the thread exits.
thread_local std::array<char, 8192> last_error{};

cvl_status record(cvl_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

}  // namespace

cvl_status record_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(cvl_status(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return record(CVL_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return record(CVL_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record(CVL_INTERNAL_ERROR, "an exception of an unknown type was thrown");
  }
}

void refuse_null(const char* name) { fail(ErrorCode::InvalidArgument, "argument \"", name, "\" is null"); }

}  // namespace convlite::c_api

const char* cvl_last_error() { return convlite::c_api::last_error.data(); }
