"""A repository on disk: git, its files, its settings, and a scan of them."""
