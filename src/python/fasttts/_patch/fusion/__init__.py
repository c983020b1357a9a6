"""Turns a trainer's `forward` into a graph, lets the rules rewrite it, and runs the result.

`interpreter` follows the function's source, and accepts only what has no side effect. `guards`
records all that it reads on the way, and `program` writes a function that tests those guards and
then runs the graph. `site` keeps the programs, and has `check` compare each with the original.
"""
