"""Check that a real kube-apiserver accepts the manifests of `slaplan tune`, with strict field validation.

It starts a throwaway etcd and kube-apiserver on 127.0.0.1. conda-forge has them as `etcd` and `kubernetes-server`.
"""

import argparse
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import requests
import yaml

from slaplan.scaling import Scaling
from slaplan.studies.tuning.hpa_manifest import format_hpa_manifest

HOST = "127.0.0.1"
PROGRAMS = ("etcd", "kube-apiserver", "openssl")
TIMEOUT_SECONDS = 120
CASES = {  # the transition, target, tolerance and window, and whether the server must accept them
    "defaults": ({}, 0.7, 0.1, 300, True),
    "extremes": ({"min_nodes": 0}, 1.0, 0.0, 3600, True),
    "caps": ({"max_added": 3, "max_removed": 0}, 0.01, 0.02, 0, True),
    "invalid-window": ({}, 0.7, 0.1, 3601, False),
}


def find_free_port() -> int:
    """Return an unused TCP port."""
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def start_api_server(stack: ExitStack) -> tuple[requests.Session, str]:
    """Start the servers, which stop when `stack` closes. Return a session and the default namespace's HPA URL."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    client_url, peer_url = (f"http://{HOST}:{find_free_port()}" for _ in range(2))
    port = find_free_port()
    token = secrets.token_hex()
    subprocess.run(["openssl", "genrsa", "-out", "account.key"], cwd=directory, check=True, capture_output=True)
    (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    commands = (
        f"etcd --listen-client-urls={client_url} --advertise-client-urls={client_url} --listen-peer-urls={peer_url} "
        f"--initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}",
        f"kube-apiserver --etcd-servers={client_url} --bind-address={HOST} --advertise-address={HOST} "
        f"--secure-port={port} --cert-dir=. --token-auth-file=tokens.csv --anonymous-auth=false "
        "--endpoint-reconciler-type=none --service-account-issuer=test --service-account-key-file=account.key "
        "--service-account-signing-key-file=account.key",
    )
    for command in commands:
        process = subprocess.Popen(command.split(), cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        stack.callback(stack.enter_context(process).kill)
    session = stack.enter_context(requests.Session())
    session.trust_env = False
    session.verify = str(directory / "apiserver.crt")
    session.headers["Authorization"] = f"Bearer {token}"
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            if session.get(f"https://{HOST}:{port}/api/v1/namespaces/default", timeout=10).ok:
                return session, f"https://{HOST}:{port}/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers"
        time.sleep(0.5)
    raise TimeoutError(f"kube-apiserver is not ready after {TIMEOUT_SECONDS} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, help="the directory of etcd and kube-apiserver, if not on PATH")
    options = parser.parse_args()
    if options.programs:
        os.environ["PATH"] = f"{options.programs.resolve()}{os.pathsep}{os.environ['PATH']}"
    if not all(map(shutil.which, PROGRAMS)):
        print(f"Skipped: this check needs the programs {', '.join(PROGRAMS)}.")
        return
    with ExitStack() as stack:
        session, url = start_api_server(stack)
        print("| manifest | HTTP status | stored scaleDown |\n|---|---|---|")
        for name, (transition, target, tolerance, window, is_valid) in CASES.items():
            problem = Scaling(
                workload=pd.DataFrame({"time": [0, 60], "rate": 1}),
                vm_types=pd.DataFrame({"type": ["web"], "price": 1, "count": 9, "throughput": 1}),
                penalty_per_violation=1,
                transition=transition,
            )
            tuned = {"target": target, "tolerance": tolerance, "stabilisation_seconds": window}
            manifest = yaml.safe_load(format_hpa_manifest(problem.cluster, tuned, name))
            response = session.post(url, json=manifest, params={"fieldValidation": "Strict"}, timeout=60)
            stored = response.json()["spec"]["behavior"]["scaleDown"] if response.ok else ""
            print(f"| {name} | {response.status_code} | {stored} |")
            assert response.ok == is_valid, response.text


if __name__ == "__main__":
    main()
