"""Fills three gaps of wine 8 in every Python process. Windows has none of them.

Wine lacks the performance counters that mongod's diagnostics read, does not say which process owns a port, and
crashes in the WMI queries of `platform`, which can do without them.
"""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil

sys.modules["_wmi"] = None
_PORTS = Path("C:/listening")  # a file for each Python process that listens, with its port
_PORTS.mkdir(exist_ok=True)
(_PORTS / str(os.getpid())).unlink(missing_ok=True)
_start_process = subprocess.Popen.__init__


def _is_mongod(command):
    return isinstance(command, list) and "--dbpath" in command and str(command[0]).endswith("mongod.exe")


def _start_without_diagnostics(process, args, *others, **options):
    command = [*args, "--setParameter=diagnosticDataCollectionEnabled=false"] if _is_mongod(args) else args
    _start_process(process, command, *others, **options)


def _listen_and_note(server, *backlog):
    super(socket.socket, server).listen(*backlog)
    (_PORTS / str(os.getpid())).write_bytes(b"%d" % server.getsockname()[1])


def _noted_connections(process, kind="inet"):
    command = process.cmdline()
    file, pattern = _PORTS / str(process.pid), rb"\d+"
    if _is_mongod(command):
        file, pattern = Path(command[command.index("--logpath") + 1]), rb'Waiting for connections.*?"port":(\d+)'
    ports = map(int, re.findall(pattern, file.read_bytes())) if file.exists() else ()
    return [SimpleNamespace(status=psutil.CONN_LISTEN, laddr=SimpleNamespace(port=port), raddr=()) for port in ports]


subprocess.Popen.__init__ = _start_without_diagnostics
socket.socket.listen = _listen_and_note
psutil.Process.net_connections = _noted_connections
