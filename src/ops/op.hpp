// The primitive operators' common form. Each is a plain struct of attributes with a name, a shape rule and a reference.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/tensor.hpp"

namespace convlite {

/// An operator's input types. Absent optional inputs are null, also past the end.
class InputTypes {
 public:
  explicit InputTypes(std::span<const TensorType* const> types) : types_(types) {}
  int size() const { return int(types_.size()); }
  const TensorType* find(int index) const { return index < size() ? types_[index] : nullptr; }
  const TensorType& operator[](int index) const {
    require(find(index) != nullptr, "input ", index, " is missing");
    return *types_[index];
  }

 private:
  std::span<const TensorType* const> types_;
};

using Types = std::vector<TensorType>;

/// Strided host tensors. Absent optional inputs test false, also past the end.
class Tensors {
 public:
  Tensors(const std::vector<Tensor>& tensors) : tensors_(tensors) {}  // NOLINT(google-explicit-constructor)
  int size() const { return int(tensors_.size()); }
  const Tensor& operator[](int index) const { return index < size() ? tensors_[index] : absent_; }

 private:
  std::span<const Tensor> tensors_;
  Tensor absent_;
};

/// The same memory seen another way: new strides, and the first element's offset in elements.
struct View {
  Shape strides;
  int64_t offset = 0;
};

/// How an operator takes part in reduced precision. An operator declares `kPrecision` to depart from the default.
struct PrecisionRule {
  /// It runs in the requested precision. Other operators follow their inputs.
  bool leads = false;
  /// A bit for each input that may have any float type, and is left as it is: weights, coordinates.
  unsigned untouched_inputs = 0;
};

/// `attributes()` ties every field: it is the operator's identity in caches. `infer` is the only validator.
/// An operator has a `reference`, or a `view` if it moves no data; that gives nothing where a copy must come first.
template <class T>
concept Operator = requires(const T op, InputTypes types) {
  { T::kName } -> std::convertible_to<std::string_view>;
  op.attributes();
  { op.infer(types) } -> std::same_as<Types>;
};

/// Any operator, by value. Immutable, and cheap to copy.
class Op {
 public:
  template <Operator T>
  Op(T op) : self_(std::make_shared<const Holder<T>>(std::move(op))) {}  // NOLINT(google-explicit-constructor)

  std::string_view name() const { return self_->name; }
  /// The attributes, if this is a `T`.
  template <Operator T>
  const T* as() const {
    return name() == T::kName ? &static_cast<const Holder<T>&>(*self_).op : nullptr;
  }
  PrecisionRule precision_rule() const { return self_->precision; }
  bool is_view() const { return self_->is_view; }
  Types infer(InputTypes inputs) const { return self_->infer(inputs); }
  void reference(const Tensors& inputs, const Tensors& outputs) const { self_->reference(inputs, outputs); }
  std::optional<View> view(const Layout& input) const { return self_->view(input); }

  /// The name and attributes. Equal operators, and only those, give equal text.
  friend std::string to_string(const Op& op) { return op.self_->describe(); }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual std::string describe() const = 0;
    virtual Types infer(InputTypes inputs) const = 0;
    virtual void reference(const Tensors& inputs, const Tensors& outputs) const = 0;
    virtual std::optional<View> view(const Layout& input) const = 0;

    std::string_view name;
    PrecisionRule precision;
    bool is_view = false;
  };

  template <class T>
  struct Holder final : Interface {
    static constexpr bool kIsView = requires { &T::view; };

    explicit Holder(T value) : op(std::move(value)) {
      name = T::kName;
      is_view = kIsView;
      if constexpr (requires { T::kPrecision; }) precision = T::kPrecision;
    }
    std::string describe() const override { return text(T::kName, op); }
    Types infer(InputTypes inputs) const override { return op.infer(inputs); }
    void reference([[maybe_unused]] const Tensors& inputs, [[maybe_unused]] const Tensors& outputs) const override {
      if constexpr (!kIsView) op.reference(inputs, outputs);
    }
    std::optional<View> view([[maybe_unused]] const Layout& input) const override {
      if constexpr (kIsView) return op.view(input);
      return std::nullopt;
    }

    T op;
  };

  std::shared_ptr<const Interface> self_;
};

/// Runs any operator on host tensors by its shape rule and reference. A view's result shares its input's memory.
std::vector<Tensor> evaluate(const Op& op, const std::vector<Tensor>& inputs);

}  // namespace convlite
