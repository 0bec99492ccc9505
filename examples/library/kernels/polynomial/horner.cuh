#pragma once

template <class T, int Count>
__device__ T horner(const float (&coefficients)[Count], T x) {
  T sum = 0;
  for (int i = Count - 1; i >= 0; --i) sum = sum * x + coefficients[i];
  return sum;
}
