// What the parts of the C interface share: its handles, and the way from C's values to those of the C++ API.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "kiln/kiln.h"
#include "kiln/matmul.hpp"
#include "platform/file.hpp"

struct kiln_device {
  kiln::Device device;
};

struct kiln_weights {
  kiln::Weights weights;
};

namespace kiln::c {

/// Call it in a handler. It keeps the exception's message for kiln_last_error().
kiln_status status_of_exception() noexcept;

template <class Action>
kiln_status guarded(const Action& action) noexcept {
  try {
    action();
    return KILN_OK;
  } catch (...) {
    return status_of_exception();
  }
}

[[noreturn]] void refuse_null(const char* parameter);

/// Refuses a `value` outside these bounds, which are constants of kiln.h.
void require_constant(std::int32_t value, std::int32_t first, std::int32_t last, const char* field);

template <class T>
T& given(T* pointer, const char* parameter) {
  if (pointer == nullptr) refuse_null(parameter);
  return *pointer;
}

template <class T>
std::span<T> items(T* first, std::size_t count, const char* parameter) {
  if (first == nullptr && count > 0) refuse_null(parameter);
  return {first, count};
}

template <class T, class Convert>
auto converted(const T* first, std::size_t count, const char* parameter, const Convert& convert) {
  std::vector<std::decay_t<std::invoke_result_t<Convert, const T&>>> all;
  for (const T& item : items(first, count, parameter)) all.push_back(convert(item));
  return all;
}

/// Leaves a new handle in `*result`, or null if that fails.
template <class Handle, class Make>
kiln_status create(Handle** result, const Make& make) noexcept {
  return guarded([&] {
    given(result, "the place for the new handle") = nullptr;
    *result = make();
  });
}

/// A field of C's that is 0 or null leaves the default in place.
template <class Field, class Value>
void set_if_given(Field& field, Value value) {
  if (value != Value{}) field = value;
}

template <class Field>
void set_path_if_given(Field& field, const char* path) {
  if (path != nullptr) field = platform::path_of(path);
}

inline const Device& device_of(const kiln_device* handle) { return given(handle, "device").device; }

std::vector<std::filesystem::path> paths_of(const char* const* first, std::size_t count, const char* parameter);
std::vector<Candidate> candidates_of(const kiln_candidates& list);
WeightsShape shape_of(const kiln_weights_shape& shape);

}  // namespace kiln::c
