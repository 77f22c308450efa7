"""Everything that speaks to GitHub. Import the modules directly: some load PyGithub, which is slow."""
