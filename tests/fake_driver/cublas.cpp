// A cuBLAS that only tells its version.
extern "C" __attribute__((visibility("default"))) int cublasGetProperty(int which, int* value) {
  *value = which == 0 ? FAKE_VERSION / 1000 : FAKE_VERSION % 1000 / 10;
  return 0;
}
