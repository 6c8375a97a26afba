"""The built-in tokenizers. Each is a plugin, discovered through its entry point."""
