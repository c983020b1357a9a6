"""The entry points of `fasttts-align` and `fasttts-features`, which are C++ programs."""

import importlib
import os
import signal
import sys

from fasttts import _native


def align() -> int:
    arguments = _prepare()
    if b"--cpu" not in arguments and _native.cuda_device_count() > 0:
        # A CUDA build of PyTorch loads its own cuBLAS, and most users have no other.
        importlib.import_module("torch")
    return _native.forced_aligner(arguments)


def features() -> int:
    arguments = _prepare()
    return _native.extract_features(arguments)


def _prepare() -> list[bytes]:
    """Makes the process behave as the C++ program's would, and returns its arguments."""
    name = os.path.basename(sys.argv[0])
    if not _native.has_programs:
        sys.exit(
            f"Error: fasttts was built without {name}. On Debian or Ubuntu: apt-get install"
            " libcli11-dev libeigen3-dev libstb-dev libsndfile1-dev libsoxr-dev libboost-dev"
            " nlohmann-json3-dev zlib1g-dev, and install fasttts again"
        )
    # Python would hold back Ctrl-C until the program had returned, and it ignores SIGPIPE.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return [os.fsencode(each) for each in (name, *sys.argv[1:])]
