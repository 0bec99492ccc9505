// What a cuBLAS sees of a cuBLASLt that another release has loaded before it.
#pragma GCC visibility push(default)
extern "C" int cublasLtGetProperty(int which, int* value) {
  *value = which == 0 ? FAKE_VERSION / 1000 : 1;
  return 0;
}
#pragma GCC visibility pop
