"""The plugin API, and running what plugins register. `controlplane.plugins` is its public name."""
