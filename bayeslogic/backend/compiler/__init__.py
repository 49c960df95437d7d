"""From a log density's graph straight to vectorised machine code, with its gradient.

``operations`` restates the graph as ``expressions``; ``adjoint`` differentiates those; ``schedule``
fuses their loops; ``llvm_text`` writes them out; and ``machine_code`` has LLVM assemble that.
"""
