"""Seeded random ONNX graphs, checked against ONNX Runtime with its optimiser off.

    PYTHONPATH=build/python:tests/python .venv/bin/python -m random_graphs FIRST COUNT

`builder` grows a graph and has the oracle compute each node as it is added, `oracle` bounds how far
a right answer may be from that, `operators` and `patterns` are the steps, and `check` compares.
"""
