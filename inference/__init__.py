"""The runner, its engines, alignment and diagnostics. It knows a `pm.Model`, never a named one."""
