// Spells the instance of a kernel template from C++ types and values: instance("reduce", type<float>, 4) is
// "reduce<float, 4>".
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

namespace kiln {

/// Stands for a type among the arguments of instance(). The kernel's source must know it by the same name.
template <class T>
inline constexpr std::type_identity<T> type{};

namespace detail {

template <class T>
constexpr std::string_view signature() {
#if defined(_MSC_VER) && !defined(__clang__)
  return __FUNCSIG__;
#else
  return __PRETTY_FUNCTION__;
#endif
}

/// The compiler's own spelling of T, which stands where `double` does in that type's signature.
template <class T>
std::string spell(std::type_identity<T> /*unused*/) {
  constexpr std::string_view known = signature<double>(), word = "double";
  constexpr std::size_t before = known.find(word);
  if constexpr (std::is_integral_v<T>) {  // hosts differ in what std::int64_t is; in a kernel, it is long long
    if (sizeof(T) == sizeof(long long)) return std::is_signed_v<T> ? "long long" : "unsigned long long";
  }
  return std::string(signature<T>().substr(before, signature<T>().size() - (known.size() - word.size())));
}

template <class T>
requires std::is_integral_v<T> || std::is_enum_v<T> std::string spell(T value) {
  if constexpr (std::is_enum_v<T>) {
    return '(' + spell(type<T>) + ')' + spell(static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else {
    return std::to_string(value) + (std::is_unsigned_v<T> ? "u" : "");
  }
}

}  // namespace detail

/// Each argument is a type<T>, an integer, a bool or an enumerator.
template <class... Arguments>
std::string instance(std::string_view name, const Arguments&... arguments) {
  std::string list;
  ((list += (list.empty() ? "" : ", ") + detail::spell(arguments)), ...);
  return std::string(name) + '<' + list + '>';
}

}  // namespace kiln
