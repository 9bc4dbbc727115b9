"""Loading or compiling the kernels that serving needs, before a request waits for them.

Run as a module, it compiles every kernel into Numba's cache, as an image's build does.
"""

from pet.scoring.model import Model
from pet.warming import compile_kernels, warm_scoring
from service.codecs.json_reader import warm_reader


def warm(model: Model) -> None:
    """Run every kernel that a request can reach."""
    warm_scoring(model)
    warm_reader()


if __name__ == "__main__":
    compile_kernels()
    warm_reader()
