"""LLVM's text as a function in this process."""

from functools import cache

from llvmlite import binding

from bayeslogic import interrupts


@cache
def _host() -> tuple[str, str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:
        # Some platforms cannot list them, and then the processor's name implies them.
        features = ""
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def lanes() -> int:
    """How many numbers a loop takes at once: one or two of the processor's vectors."""
    return 8 if "+avx512f" in _host()[2] else 4


def machine(triple: str, processor: str = "", features: str = "") -> binding.TargetMachine:
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(processor, features, opt=1, jit=True)


class MachineCode:
    """Holding it keeps ``address`` valid."""

    @interrupts.held
    def __init__(self, text: str) -> None:
        triple, processor, features = _host()
        # A context of its own, so that the module's constants are freed with it.
        self._context = binding.create_context()
        module = binding.parse_assembly(text, self._context)
        module.triple = triple
        module.verify()
        self._engine = binding.create_mcjit_compiler(module, machine(triple, processor, features))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("kernel")

    def __del__(self) -> None:
        # Before the context, which owns the engine's module.
        if engine := getattr(self, "_engine", None):
            engine.close()
