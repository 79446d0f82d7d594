// Keeps threads out of CUDA while the process exits. Its runtime and cuBLAS free their state then, under any call.
#pragma once

namespace convlite::cuda {

/// Every call of CUDA is made during one of these, or during a `CardScope`. Making one fails once CUDA is closed.
class Visit {
 public:
  Visit();
  ~Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  /// Makes the visit last until `end_prolonged`.
  void prolong() { is_prolonged_ = true; }
  static void end_prolonged();

 private:
  bool is_prolonged_ = false;
};

/// Has `exit` close CUDA, and wait for the visits in progress, before it destroys anything that exists by now.
void close_first_at_exit();

}  // namespace convlite::cuda
