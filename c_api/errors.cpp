#include <new>

#include "c_api/guard.hpp"
#include "core/interrupt.hpp"
#include "core/printable.hpp"

namespace convlite::c_api {
namespace {

thread_local Message last_error{};
thread_local uint64_t failures = 0;

cvl_status record(cvl_status status, std::string_view message) noexcept {
  decltype(last_error) printable{};  // The message may be the last one.
  write_printable(message, std::span(printable).first(printable.size() - 1));
  last_error = printable;
  ++failures;
  return status;
}

}  // namespace

const Message& last_message() noexcept { return last_error; }

cvl_status record_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(cvl_status(error.code()), error.what());
  } catch (const Interrupted& error) {
    return record(CVL_INTERRUPTED, error.what());
  } catch (const std::bad_alloc&) {
    return record(CVL_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return record(CVL_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record(CVL_INTERNAL_ERROR, "an exception of an unknown type was thrown");
  }
}

void call_back(const std::function<cvl_status()>& callback) {
  const uint64_t failures_before = failures;
  const cvl_status status = callback();
  if (status == CVL_OK) return;
  if (status == CVL_INTERRUPTED) throw Interrupted();
  const ErrorCode code = status > CVL_OK && status <= CVL_INTERNAL_ERROR ? ErrorCode(status) : ErrorCode::Internal;
  fail(code, failures != failures_before ? last_error.data() : "the callback failed without a message");
}

void refuse_null(const char* name) { fail(ErrorCode::InvalidArgument, "argument \"", name, "\" is null"); }

}  // namespace convlite::c_api

const char* cvl_last_error() { return convlite::c_api::last_error.data(); }

cvl_status cvl_set_last_error(cvl_status status, const char* message) {
  return convlite::c_api::record(status, message != nullptr ? message : "");
}

void cvl_set_interrupt(cvl_interrupt_fn is_wanted, void* user) { convlite::set_interrupt(is_wanted, user); }
