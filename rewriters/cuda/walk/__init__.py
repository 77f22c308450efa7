"""Lowers C++ to the shared graph. Start at `walker`.

Each module is a set of functions over one `state.Walk`, and uses only those before it: `names`,
`expressions`, `launches`, `expansions`, `helpers`, `calls`, `loops`, `statements`.
"""
