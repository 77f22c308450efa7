"""The command line, git, GitHub and everything else around the analysis. Not a public API."""
