"""Pure maths: likelihood blocks, their fused kernels, and distances."""
