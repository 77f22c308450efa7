"""How a repository wants its code laid out, by the settings of its formatters."""
