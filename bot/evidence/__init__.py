"""Evidence from the real compiler and from a GPU. Only this part of the bot runs the project's code."""
