// A cuBLAS that only tells its version.
#pragma GCC visibility push(default)
extern "C" int cublasGetProperty(int which, int* value) {
  *value = which == 0 ? FAKE_VERSION / 1000 : FAKE_VERSION % 1000 / 10;
  return 0;
}
#pragma GCC visibility pop
