"""The bundled YAML themes."""
