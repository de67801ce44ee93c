"""Each custom Op's value in JAX, from the Op's own inputs. Autodiff supplies the gradients.

Importing any module here imports JAX. `ops` hands the forms to PyTensor.
"""
