"""The `locusfit` command: finds the subcommand, and turns failures into one message."""

import gc
import importlib
import os
import re
import signal
import sys
import tempfile
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from locusfit.cli.mistakes import explained, refuse_fractions
from locusfit.errors import InputError, is_out_of_space
from locusfit.memory import reuse_freed_memory
from locusfit.parallel import limit_libraries
from locusfit.version import __version__

# Each is the function of that name in the module of that name.
COMMANDS = {
    "Map eQTLs": ("demo", "prepare", "cis", "trans", "plot", "ld", "extract"),
    "Link eQTLs to other studies": ("coloc", "twas", "replicate"),
    "Explain and predict expression": ("train", "impute", "motifs", "lineage"),
    "Regression": ("fit", "predict", "smooth", "correlate"),
}
INPUT_ERROR, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def build_app(arguments: Sequence[str]) -> App:
    app = App(
        name="locusfit",
        help="Regression for genomics: eQTL mapping and the models beneath it.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        config=refuse_fractions,
        result_action="return_none",
        suppress_keyboard_interrupt=False,
    )
    chosen = [name for names in COMMANDS.values() for name in names if name in arguments[:1]]
    for title, names in COMMANDS.items():
        group = Group.create_ordered(title)
        for order, name in enumerate(names):
            if name in chosen or not chosen:  # a run imports its own command alone
                module = importlib.import_module(f"locusfit.cli.{name}")
                app.command(getattr(module, name), name=name, group=group, sort_key=order)
    about = Group.create_ordered("About")
    for flag in ("--help", "--version"):
        app[flag].group = about
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        build_app(arguments)(list(arguments), exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error))
    except CycloptsError as error:
        return _fail(explained(error))
    except BrokenPipeError:
        _drop_output()
        return BROKEN_PIPE
    except OSError as error:
        if is_out_of_space(error):
            return _fail(_out_of_space(error))
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}")
    except MemoryError:
        return _fail("out of memory. Use fewer --threads, or a machine with more memory.")
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _drop_output() -> None:
    """Python would try once more to write it on the way out, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _out_of_space(error: OSError) -> str:
    place = error.filename or "the output"
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()
    temporary = tempfile.tempdir and str(place) == tempfile.tempdir
    remedy = "set TMPDIR to a folder with more" if temporary else "write somewhere else"
    return f"cannot write to {place}: {error.strerror}. Free some space, or {remedy}."


def _fail(message: str) -> int:
    print(f"locusfit: error: {message}", file=sys.stderr)
    return INPUT_ERROR


def main() -> None:
    # A scheduler's time limit then removes temporary files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing makes a million lasting objects. Collecting rarely saves searching them each time,
    # and freezing saves doing so once more on the way out.
    gc.set_threshold(600_000, 20, 20)
    # A thread back from a short kernel would otherwise wait up to 5 ms for the interpreter.
    sys.setswitchinterval(1e-4)
    reuse_freed_memory()
    # Libraries size their pools as they load, which is before any command sees its options.
    if given := re.findall(r"(?:^| )--threads[= ]\+?0*([1-9]\d{0,8})", " ".join(sys.argv[1:])):
        limit_libraries(int(given[-1]))
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
