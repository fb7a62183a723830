"""The backend for JAX arrays that lie on several devices. Each device reduces its own rows."""
