"""`make bench`. Run it on an idle machine. `--only=peers,interfaces,network` chooses parts."""

import pandas as pd
from absl import app, flags

from benchmarks import against_peers, interfaces

_PEERS = flags.DEFINE_string("peers", ".venv-peers/bin/python", "the Python of the peers' environment")
_ONLY = flags.DEFINE_list("only", ["peers", "interfaces", "network"], "the parts to run")


def main(_: list[str]) -> None:
    from benchmarks import network

    parts = {
        "peers": lambda: against_peers.measure(_PEERS.value),
        "interfaces": interfaces.measure,
        "network": network.measure,
    }
    for name in _ONLY.value:
        print(f"\n{name}\n{pd.DataFrame(parts[name]()).fillna('').to_string(index=False)}", flush=True)


app.run(main)
