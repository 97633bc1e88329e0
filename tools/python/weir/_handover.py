"""Hands file descriptors to other processes, in exchange for tickets that can be pickled.

`multiprocessing` has the like, but that leaves a socket in /tmp when it is killed, and forgets its
descriptors when it exits, as a worker may do just after sending its result. Here the socket has no
file, and a child that exits with tickets unclaimed leaves them with a keeper: this file, run as a
script, which lasts until they are claimed or the parent has ended.
"""

from __future__ import annotations

import contextlib
import errno
import multiprocessing
import multiprocessing.util
import os
import pickle
import select
import socket
import struct
import subprocess
import sys
import threading
import time
from typing import Any

Ticket = tuple[bytes, bytes]  # an address, and a secret
_Offers = dict[bytes, tuple[int, object]]  # by secret: a descriptor, and what keeps it open

_SECRET_BYTES = 16
_GRACE_SECONDS = 0.1  # for a receiver that is already reading, which saves starting a keeper
_AFTER_QUEUES = -100  # a finalizer's priority; queues are flushed at -5


def _new_socket() -> socket.socket:
    made = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    made.settimeout(None)
    return made


def _accept(listener: socket.socket) -> socket.socket | None:
    """Any user can connect to the address. Root's children may have become another."""
    try:
        connection, _ = listener.accept()
    except OSError:  # out of descriptors, for now
        time.sleep(0.01)
        return None
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    if os.geteuid() in (0, struct.unpack("iII", peer)[1]):
        return connection
    connection.close()
    return None


def _answer(connection: socket.socket, offers: _Offers) -> None:
    with connection, contextlib.suppress(OSError):
        offered = offers.pop(connection.recv(_SECRET_BYTES), None)
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", offered[0]))]
            if offered
            else []
        )
        connection.sendmsg([b"."], rights, socket.MSG_NOSIGNAL)


def _serve(listener: socket.socket, offers: _Offers, stop: int, takes_more: bool) -> None:
    """Until `stop` is readable, and whoever has been let in is answered."""
    connections: dict[int, socket.socket] = {}
    watched = select.poll()
    watched.register(listener, select.POLLIN)
    watched.register(stop, select.POLLIN)
    while offers or takes_more:
        ready = [descriptor for descriptor, _ in watched.poll()]
        if stop in ready:
            break
        for descriptor in ready:
            if descriptor in connections:
                watched.unregister(descriptor)
                _answer(connections.pop(descriptor), offers)
            elif connection := _accept(listener):
                connections[connection.fileno()] = connection
                watched.register(connection, select.POLLIN)
    for connection in connections.values():
        connection.settimeout(5)
        _answer(connection, offers)


class _Office:
    def __init__(self) -> None:
        self.address = b"\0weir-" + os.urandom(_SECRET_BYTES).hex().encode()
        self.offers: _Offers = {}
        self.listener = _new_socket()
        self.listener.bind(self.address)
        self.listener.listen(socket.SOMAXCONN)
        self.stop = os.eventfd(0)
        self.thread = threading.Thread(target=self._serve, name="weir-handover", daemon=True)

    def _serve(self) -> None:
        _serve(self.listener, self.offers, self.stop, takes_more=True)

    def close(self) -> None:
        self.listener.close()
        os.close(self.stop)
        self.offers.clear()


_offices: dict[int, _Office] = {}  # by process, so that of several threads one makes it


def _office() -> _Office:
    if os.getpid() not in _offices:
        made = _Office()
        if _offices.setdefault(os.getpid(), made) is made:
            made.thread.start()
        else:
            made.close()
    return _offices[os.getpid()]


def offer(descriptor: int, owner: object) -> Ticket:
    """Keeps `owner` alive until the ticket is claimed."""
    office, secret = _office(), os.urandom(_SECRET_BYTES)
    office.offers[secret] = descriptor, owner
    return office.address, secret


def claim(ticket: Ticket) -> int:
    """A new descriptor, which the caller closes. A ticket serves once."""
    address, secret = ticket
    size = struct.calcsize("i")
    with _new_socket() as connection:
        try:
            connection.connect(address)
            connection.send(secret, socket.MSG_NOSIGNAL)
            reply, rights, flags, _ = connection.recvmsg(
                1, socket.CMSG_LEN(size), socket.MSG_CMSG_CLOEXEC
            )
        except ConnectionError:
            reply, rights, flags = b"", [], 0
    if rights and len(rights[0][2]) == size:
        descriptor: int = struct.unpack("i", rights[0][2])[0]
        return descriptor
    if flags & socket.MSG_CTRUNC:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    raise OSError("it was received once already" if reply else "its sender has ended")


# ---- Exit and fork ------------------------------------------------------------------------------


def _start_keeper(office: _Office, parent: int) -> None:
    offers = {secret: (descriptor, None) for secret, (descriptor, _) in office.offers.items()}
    listener = office.listener.fileno()
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds={listener, parent, *(descriptor for descriptor, _ in offers.values())},
    )
    assert keeper.stdin
    with keeper.stdin as orders:
        pickle.dump((listener, offers, parent), orders)
    keeper.returncode = 0  # It is meant to outlive us.


def _leave_with_keeper() -> None:
    office, parent = _offices.get(os.getpid()), multiprocessing.parent_process()
    if not office or not parent or not parent.pid:
        return
    deadline = time.monotonic() + _GRACE_SECONDS
    while office.offers and time.monotonic() < deadline:
        time.sleep(0.001)
    os.eventfd_write(office.stop, 1)
    office.thread.join()
    if office.offers:
        with contextlib.suppress(ProcessLookupError):
            _start_keeper(office, os.pidfd_open(parent.pid))
    _offices.pop(os.getpid()).close()


def _prepare_exit(_: object = None) -> None:
    """Not left to the first offer, which a queue's thread may make when the exit has begun."""
    multiprocessing.util.Finalize(None, _leave_with_keeper, exitpriority=_AFTER_QUEUES)


def _close_inherited() -> None:
    while _offices:
        _offices.popitem()[1].close()


def _keep(orders: Any) -> None:
    listener, offers, parent = orders
    _serve(socket.socket(fileno=listener), offers, parent, takes_more=False)


if __name__ == "__main__":
    _keep(pickle.load(sys.stdin.buffer))
else:
    _prepare_exit()
    multiprocessing.util.register_after_fork(_prepare_exit, _prepare_exit)
    os.register_at_fork(after_in_child=_close_inherited)
