// One call of the kernel library: a small graph, planned once for its arguments and launched on the caller's stream.
#pragma once

#include <bit>
#include <functional>

#include "graph/expr.hpp"
#include "graph/kernel.hpp"

namespace convlite::kernels {

/// Where a result goes. An absent `out` is filled with a new tensor, on the arguments' device.
struct Target {
  Tensor& out;
  void* stream;
};

/// out = beta·out + alpha·result. With a beta of zero, `out` is not read.
struct Scaling {
  double alpha = 1;
  double beta = 0;

  auto attributes() const { return std::tie(alpha, beta); }
};

struct Argument {
  std::string_view name;
  const Tensor& tensor;  ///< May be absent.
};

/// What a formula sees. Absent arguments test false.
struct Scope {
  Graph& graph;
  std::vector<build::Expr> arguments;
  bool on_host;

  build::Expr operator[](size_t index) const { return arguments[index]; }
  /// A float32 or 16-bit argument of `rank` axes, or of any number for `kAnyRank`, with the first argument's type.
  build::Expr floats(size_t index, int rank) const;
  /// beta·out, in the type of `like`, whose shape it must have. Absent for a beta of zero.
  build::Expr previous(build::Expr like) const;
  /// Whether the device has more than the reference for the operator that gives `result`.
  bool has_kernel_for(build::Expr result) const;

  static constexpr int kAnyRank = -1;
  std::vector<std::string_view> names;
  build::Expr out;
  double beta;
  std::span<const Kernel> kernels;
};

class Call {
 public:
  /// The call must not outlive the tensors.
  Call(std::string_view function, std::initializer_list<Argument> arguments);

  /// Names everything else that the formula depends on: numbers, enumerators, and structs with `attributes`.
  template <class... Parts>
  Call& keyed(const Parts&... parts) {
    (add_to_key(parts), ...);
    return *this;
  }
  /// `out` may be the very same view as an argument. The formula's last step must be the only one to write it.
  Call& in_place() {
    in_place_ = true;
    return *this;
  }
  /// The formula may ask for `Scope::previous`.
  Call& accumulating(double beta) {
    beta_ = beta;
    return keyed(beta);
  }
  /// A new result is channels-last if the first argument is.
  Call& following_layout() {
    follows_layout_ = true;
    return *this;
  }

  using Formula = std::function<build::Expr(const Scope& scope)>;
  /// Checks everything before it writes anything. On a GPU the work is only queued.
  void run(Target target, const Formula& formula) const;

 private:
  static constexpr size_t kMostArguments = 6;
  using Key = std::array<int64_t, 32>;
  struct Entry;
  class Station;

  template <class Part>
  void add_to_key(const Part& part) {
    if constexpr (requires { part.attributes(); }) {
      std::apply([&](const auto&... fields) { keyed(fields...); }, part.attributes());
    } else if constexpr (std::is_floating_point_v<Part>) {
      key_.at(key_size_++) = std::bit_cast<int64_t>(double(part));
    } else {
      key_.at(key_size_++) = int64_t(part);
    }
  }

  Place check(const Tensor& out) const;
  void launch(Target target, const Formula& formula) const;
  std::shared_ptr<Entry> plan(const Station& station, const Tensor& out, const Formula& formula) const;
  bool matches(const Entry& entry, const Tensor& out) const;

  std::string_view function_;
  size_t count_ = 0;
  std::array<std::string_view, kMostArguments> names_;
  std::array<const Tensor*, kMostArguments> tensors_{};
  Key key_;  // Only the first `key_size_` are set.
  size_t key_size_ = 0;
  double beta_ = 0;
  bool in_place_ = false;
  bool follows_layout_ = false;
};

/// alpha·x, which is x itself for an alpha of one.
build::Expr scaled(build::Expr x, double alpha);

}  // namespace convlite::kernels
