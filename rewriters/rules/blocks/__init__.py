"""The rules for blocks of lanes that do not fit their extent. Their fixes change what a kernel does."""
