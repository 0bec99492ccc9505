"""Runs a kernel of its own, a product and attention on PyTorch's tensors, as one CUDA graph, and checks them."""

import torch

import kiln

TOKENS, WIDTH, HEADS, KEYS = 4, 1024, 8, 300

scale = kiln.Kernel("""
__global__ void scale(float* x, float factor, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i] *= factor;
}""")

torch.manual_seed(0)
matrix = (torch.randn(WIDTH, WIDTH) / WIDTH**0.5).half()
weights = kiln.Weights(matrix.numpy(), "f16", rows=WIDTH, columns=WIDTH)
x = torch.zeros(TOKENS, WIDTH, device="cuda")
k, v = torch.randn(2, 1, KEYS, HEADS, WIDTH // HEADS, device="cuda").half()

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    q = kiln.matmul(weights, x)
    scale.launch(q.numel() // 256, 256, q, 0.5, q.numel())
    y = kiln.attention(q.view(1, TOKENS, HEADS, -1), k, v)

x.normal_()
graph.replay()

wanted_q = (0.5 * x @ matrix.cuda().float().T).view(1, TOKENS, HEADS, -1)
by_head = [tensor.float().transpose(1, 2) for tensor in (wanted_q, k, v)]
wanted = torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(1, 2)
torch.testing.assert_close(y, wanted, rtol=0, atol=2e-3)
print(f"the largest error is {(y - wanted).abs().max():.1e}")
