// Rows that move to or from a table, by numbers that are read on the device. kiln/layers.hpp gives their meaning.
#pragma once

#include <string>
#include <vector>

#include "ops/operation.hpp"

namespace kiln::ops {

struct GetRows {
  Tensor y{};
  Matrix table{};
  Tensor rows{};

  [[nodiscard]] static std::string name() { return "get_rows"; }
  void list(Operands& operands) const {
    operands.apart(y, {&rows});
    operands.takes(table, Use::Role::table);
  }
  [[nodiscard]] std::vector<jit::Problem> problems() const;
  void check() const;
  void plan(Planner& planner) const;
};

struct SetRows {
  Tensor table{}, x{}, rows{};

  [[nodiscard]] static std::string name() { return "set_rows"; }
  void list(Operands& operands) const { operands.apart(table, {&x, &rows}); }
  [[nodiscard]] std::vector<jit::Problem> problems() const;
  void check() const;
  void plan(Planner& planner) const;
};

struct AddRows {
  Tensor y{}, x{}, table{}, rows{};

  [[nodiscard]] static std::string name() { return "add_rows"; }
  void list(Operands& operands) const {
    operands.in_place(y, {&x});
    operands.reads({&table, &rows});
  }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
