"""The `surefetch` command."""

import signal
import sys

from . import _native


def main() -> None:
    # The command has its own handler. Until that is set up, Python's would swallow a Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.main(["surefetch", *sys.argv[1:]])


if __name__ == "__main__":
    main()
