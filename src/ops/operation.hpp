// What an operation is: a struct of tensors and numbers with these members.
//
//   name()          a few words for logs and tests, such as "norm+weight"
//   list(Operands&) which tensors it reads and writes, and which of them may be the same memory
//   check()         throws invalid_argument, with the rule, if it cannot be done
//   plan(Planner&)  chooses kernels and describes their launches; it may rely on check()
//
// and, where the default does not do:
//
//   family          the folder of its general kernels, if only some models need them (see optional_families)
//   problems()      what to warm for it, whatever the token count; by default, the general kernels of its family
#pragma once

#include <array>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "jit/ladder.hpp"
#include "kiln/matmul.hpp"
#include "ops/tensor.hpp"

namespace kiln::ops {

class Planner;

/// Constant weights as a tensor. A graph sets `repacked` where it has repacked them in place.
struct Matrix {
  Tensor tensor{};
  std::shared_ptr<const Weights> repacked{};
};

/// The tensor must be dense, and of one of the formats.
[[nodiscard]] WeightsShape weights_shape(const Tensor& tensor);

/// One tensor of an operation, which must outlive this.
struct Use {
  enum class Role {
    read,
    write,
    weights,  ///< read, and must lie repacked
    table,    ///< read, and may lie repacked
  };

  const Tensor* tensor;
  Role role;
  unsigned alias_groups = 0;       ///< a bit for each; see may_alias()
  const Matrix* matrix = nullptr;  ///< of weights and tables

  [[nodiscard]] bool writes() const { return role == Role::write; }
};

/// Whether the operation is right if two of its tensors start at one address. A result may do so with the tensors that
/// share an alias group with it, if they lie alike.
[[nodiscard]] bool may_alias(const Use& a, const Use& b);

/// Whether two tensors may lie anywhere in one value, since the operation itself minds where they overlap.
[[nodiscard]] bool may_share_value(const Use& a, const Use& b);

/// Collects an operation's tensors, and passes over those that are left out.
class Operands {
 public:
  using List = std::initializer_list<const Tensor*>;
  static constexpr unsigned no_group = 0, first_group = 1;
  static constexpr unsigned first_sharing_group = 1U << 16U;  ///< this and those above are for may_share_value()

  void reads(List tensors, unsigned groups = no_group);
  void writes(const Tensor& result, unsigned groups = no_group);
  void takes(const Matrix& matrix, Use::Role role);

  /// A result that may overwrite any of these inputs.
  void in_place(const Tensor& result, List inputs, unsigned groups = first_group);

  /// A result that needs memory of its own.
  void apart(const Tensor& result, List inputs) { in_place(result, inputs, no_group); }

  std::vector<Use> uses;
};

/// The problem of the general kernels that depend on no format, and that every model needs.
[[nodiscard]] jit::Problem general_problem();

/// The folders of kernels-src whose kernels only some models need. Each name is also that of a problem.
inline constexpr std::array<std::string_view, 5> optional_families{"conv", "linear", "recurrent", "shape", "sort"};
[[nodiscard]] inline jit::Problem family_problem(std::string_view family) { return {std::string(family), {}}; }

template <class T>
concept IsOperation = requires(const T operation, Operands& operands, Planner& planner) {
  { operation.name() } -> std::convertible_to<std::string>;
  operation.list(operands);
  operation.check();
  operation.plan(planner);
};

/// Any operation, as a value.
class Operation {
 public:
  template <IsOperation T>
  Operation(T operation) : self_(std::make_unique<Model<T>>(std::move(operation))) {}
  Operation(const Operation& other) : self_(other.self_->copy()) {}
  Operation(Operation&& other) noexcept = default;
  Operation& operator=(Operation other) noexcept {
    self_ = std::move(other.self_);
    return *this;
  }
  ~Operation() = default;

  /// Null if it is of another kind.
  template <class T>
  [[nodiscard]] const T* as() const {
    return self_->kind() == &Model<T>::tag ? &static_cast<const Model<T>&>(*self_).value : nullptr;
  }

  [[nodiscard]] std::string name() const { return self_->name(); }
  [[nodiscard]] std::vector<Use> uses() const;
  void check() const { self_->check(); }
  void plan(Planner& planner) const { self_->plan(planner); }
  [[nodiscard]] std::vector<jit::Problem> problems() const { return self_->problems(); }

  /// What check() would throw; empty if the operation can be done.
  [[nodiscard]] std::string objection() const;

  /// Gives each tensor another address, or each matrix its repacked form.
  void move_tensors(const std::function<void*(const Tensor&)>& address);
  void set_repacked(const std::function<std::shared_ptr<const Weights>(const Tensor&)>& repacked);

 private:
  struct Interface {
    virtual ~Interface() = default;
    [[nodiscard]] virtual const char* kind() const = 0;
    [[nodiscard]] virtual std::unique_ptr<Interface> copy() const = 0;
    [[nodiscard]] virtual std::string name() const = 0;
    virtual void list(Operands& operands) const = 0;
    virtual void check() const = 0;
    virtual void plan(Planner& planner) const = 0;
    [[nodiscard]] virtual std::vector<jit::Problem> problems() const = 0;
  };

  template <class T>
  struct Model final : Interface {
    static inline char tag = 0;  // only its address matters

    explicit Model(T operation) : value(std::move(operation)) {}
    [[nodiscard]] const char* kind() const override { return &tag; }
    [[nodiscard]] std::unique_ptr<Interface> copy() const override { return std::make_unique<Model>(value); }
    [[nodiscard]] std::string name() const override { return value.name(); }
    void list(Operands& operands) const override { value.list(operands); }
    void check() const override { value.check(); }
    void plan(Planner& planner) const override { value.plan(planner); }
    [[nodiscard]] std::vector<jit::Problem> problems() const override {
      if constexpr (requires { value.problems(); }) return value.problems();
      if constexpr (requires { T::family; }) return {family_problem(T::family)};
      return {general_problem()};
    }

    T value;
  };

  std::unique_ptr<Interface> self_;
};

/// For names such as "norm+weight": the word if the tensor is given.
[[nodiscard]] inline const char* if_given(const Tensor& tensor, const char* word) { return given(tensor) ? word : ""; }

}  // namespace kiln::ops
