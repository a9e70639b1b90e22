"""A toy runtime that runs beside `mooring run --accept-pods`, through the control API.

It runs the first container of each pod once, as a local process, and serves kubectl's logs, exec
and port-forward. IT ISOLATES NOTHING: whoever can put a pod on this node runs any command as this
program's user. It keeps its state in memory, so it outlives restarts of the agent but not its own:
after that, the pods count as failed, and their processes are left running. It gives no terminal.
"""

import argparse
import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from proto import runtime_pb2 as pb
from proto.runtime_pb2_grpc import RuntimeStub

Send = Callable[[pb.StreamOutput], None]
Inputs = Iterator[pb.StreamInput]
PIECE = 32768


def spawn(function: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def feed(inputs: Inputs, write: Callable[[bytes], object], close: Callable[[], object]) -> None:
    """Passes the user's input on, until the agent ends the call."""
    with contextlib.suppress(grpc.RpcError):
        for message in inputs:
            with contextlib.suppress(OSError, ValueError):
                close() if message.close_input else write(message.input)


class Pod:
    """Takes one pod through its life, on a thread of its own."""

    def __init__(self, agent: RuntimeStub, pod: pb.PodId, manifest: dict[str, Any]) -> None:
        self.agent, self.id, self.container = agent, pod, manifest["spec"]["containers"][0]
        self.log = tempfile.TemporaryFile()
        self.env: dict[str, bytes] = {"PATH": b"/usr/bin:/bin"}
        self.status, self.grace = "", 0
        self.ended, self.deleted = threading.Event(), threading.Event()
        self.reporting = threading.Lock()
        spawn(self.live, manifest["status"]["phase"])

    def call(self, method: Callable[..., Any], request: object) -> None:
        with contextlib.suppress(grpc.RpcError):  # resume() repeats it for the next agent.
            method(request)

    def resume(self) -> None:
        """Says again what an agent that has restarted may have lost."""
        with self.reporting:
            if self.status:
                request = pb.ReportPodStatusRequest(pod=self.id, status_json=self.status)
                self.call(self.agent.ReportPodStatus, request)
            if self.ended.is_set():
                self.call(self.agent.FinishPod, pb.FinishPodRequest(pod=self.id))

    def report(self, phase: str, state: str, **details: object) -> None:
        ready = state == "running"
        container = {"name": self.container["name"], "ready": ready, "state": {state: details}}
        conditions = [{"type": "Ready", "status": str(ready)}]
        status = {"phase": phase, "conditions": conditions, "containerStatuses": [container]}
        self.status = json.dumps(status)
        self.resume()

    def live(self, phase: str) -> None:
        if phase in ("Pending", "Running"):
            code = self.run() if phase == "Pending" else 137  # An earlier runtime lost it.
            self.report("Failed" if code else "Succeeded", "terminated", exitCode=code)
        self.ended.set()
        self.resume()

    def run(self) -> int:
        request = pb.ResolveContainerRequest(pod=self.id, container=self.container["name"])
        while not self.deleted.is_set():
            try:
                resolved = self.agent.ResolveContainer(request)
                self.env.update(resolved.env)
                process = self.start([*resolved.command, *resolved.args], self.log, self.log)
            except (grpc.RpcError, OSError) as error:
                why = error.details() if isinstance(error, grpc.RpcError) else str(error)
                self.report("Pending", "waiting", reason="CreateContainerError", message=why)
                self.deleted.wait(1)
                continue
            self.report("Running", "running")
            while process.poll() is None and not self.deleted.wait(0.05):
                pass
            return self.stop(process, self.grace)
        return 137

    def start(self, command: list[bytes], out: Any, err: Any) -> subprocess.Popen[bytes]:
        if not command:
            raise OSError("images are ignored, so give a command")
        return subprocess.Popen(
            command, 0, None, subprocess.PIPE, out, err, env=self.env, start_new_session=True
        )

    def stop(self, process: subprocess.Popen[bytes], grace: int) -> int:
        for ending, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, None)):
            if process.poll() is None:
                os.killpg(process.pid, ending)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(patience)
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def logs(self, request: pb.StreamRequest, inputs: Inputs, send: Send) -> int:
        options, watcher = request.logs, spawn(feed, inputs, len, bool)
        if options.previous or options.timestamps or options.HasField("since_unix_nanos"):
            raise ValueError("this runtime keeps one log for a pod, with no times")
        offset = 0
        if options.HasField("tail_lines"):
            lines = os.pread(self.log.fileno(), os.fstat(self.log.fileno()).st_size, 0)
            offset = sum(map(len, lines.splitlines(True)[: -options.tail_lines or None]))
        while watcher.is_alive():
            last = not options.follow or self.ended.wait(0.05)
            while data := os.pread(self.log.fileno(), PIECE, offset):
                send(pb.StreamOutput(output=data))
                offset += len(data)
            if last:
                break
        return 0

    def exec(self, request: pb.StreamRequest, inputs: Inputs, send: Send) -> int:
        process = self.start(list(request.exec.command), subprocess.PIPE, subprocess.PIPE)

        def copy(pipe: Any, field: str) -> None:
            while data := pipe.read(PIECE):
                send(pb.StreamOutput(**{field: data}))

        def attend(pipe: Any) -> None:
            feed(inputs, pipe.write, pipe.close)
            self.stop(process, 0)  # The user has gone.

        spawn(attend, process.stdin)
        errors = spawn(copy, process.stderr, "error_output")
        copy(process.stdout, "output")
        errors.join()
        process.wait()
        return self.stop(process, 0)

    def port_forward(self, request: pb.StreamRequest, inputs: Inputs, send: Send) -> int:
        with socket.create_connection(("127.0.0.1", request.port_forward.port)) as peer:
            feeder = spawn(feed, inputs, peer.sendall, lambda: peer.shutdown(socket.SHUT_WR))
            while feeder.is_alive() and (data := peer.recv(PIECE)):
                send(pb.StreamOutput(output=data))
        return 0


def serve(agent: RuntimeStub, request: pb.StreamRequest, pod: Pod | None) -> None:
    """Answers one request of kubectl. The short queue makes a handler wait for a slow user."""
    outputs: queue.Queue[pb.StreamOutput | None] = queue.Queue(4)
    outputs.put(pb.StreamOutput(id=request.id))
    inputs = agent.ServeStream(iter(outputs.get, None))

    def send(message: pb.StreamOutput | None) -> None:
        while inputs.is_active():
            with contextlib.suppress(queue.Full):
                return outputs.put(message, timeout=1)

    result = pb.StreamOutput.Result(not_found=pod is None)
    try:
        if pod:
            handler = getattr(pod, str(request.WhichOneof("request")))
            result.exit_code = handler(request, inputs, send)
    except (OSError, ValueError) as error:
        result.error = str(error)
    send(pb.StreamOutput(result=result))
    send(None)
    inputs.code()  # Dropping the call before it has ended would cancel it.


def follow(agent: RuntimeStub, pods: dict[str, Pod], ttl: int) -> None:
    """Acts on the agent's events for as long as the connection lasts."""
    hello = pb.ConnectRequest(ttl_seconds=ttl, logs=True, exec=True, port_forward=True)
    for event in agent.Connect(hello, wait_for_ready=True):
        gone: set[str] = set()
        if event.HasField("pod"):
            uid, manifest = event.pod.id.uid, json.loads(event.pod.json)
            if uid not in pods:
                pods[uid] = Pod(agent, event.pod.id, manifest)
            pods[uid].grace = manifest["metadata"].get("deletionGracePeriodSeconds", 0)
            if "deletionTimestamp" in manifest["metadata"]:
                pods[uid].deleted.set()
            gone = {uid} if event.pod.deleted else set()
        elif event.HasField("listed"):
            gone = pods.keys() - {pod.uid for pod in event.listed.pods}
            for pod in pods.values():
                pod.resume()
        elif event.HasField("stream"):
            names = {(pod.id.namespace, pod.id.name): pod for pod in pods.values()}
            wanted = event.stream.pod
            spawn(serve, agent, event.stream, names.get((wanted.namespace, wanted.name)))
        for uid in gone:
            pods.pop(uid).deleted.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--socket", default="/var/lib/kubelet/mooring/control.sock")
    parser.add_argument("--ttl", type=int, default=30, help="seconds to NotReady without it")
    args = parser.parse_args()
    options = [("grpc.max_reconnect_backoff_ms", 1000)]
    agent = RuntimeStub(grpc.insecure_channel(f"unix:{args.socket}", options))
    pods: dict[str, Pod] = {}
    while True:
        try:
            follow(agent, pods, args.ttl)
        except grpc.RpcError as error:
            print(f"Reconnecting to the agent: {error.details()}", file=sys.stderr)
        time.sleep(1)


if __name__ == "__main__":
    main()
