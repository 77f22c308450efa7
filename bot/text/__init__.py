"""Text for people, with a repository's own words kept inert: terminal, Markdown, HTML."""
