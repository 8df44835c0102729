# SPDX-License-Identifier: GPL-2.0
"""Runs in a guest, and does what crowd.Ends asks of it."""

import json
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

from smbdirectctl.driver import Driver, resolve

held = []


def listen(address, port):
    end = Driver()
    end.listen(resolve(address, port))
    held.append(end.fd)


def connect(address, port, sources, at_once):
    def dial(source):
        end = Driver()
        try:
            end.connect(resolve(source, 0), resolve(address, port))
        except OSError as error:
            os.close(end.fd)
            return error.strerror
        held.append(end.fd)
        return source

    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(dial, sources))


def close():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(os.close, held))
    held.clear()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    for number, name, *arguments in map(json.loads, sys.stdin):
        print(number, json.dumps(globals()[name](*arguments)), flush=True)
