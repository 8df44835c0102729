# SPDX-License-Identifier: GPL-2.0
"""The counters that drivers keep of retransmissions and congestion, under their many names."""

from .host import Host

# By what they tell of. The names are those of rxe, mlx5, bnxt_re and irdma.
KINDS = {
    "loss": ("completer_retry_err", "rcvd_seq_err", "out_of_seq_request", "duplicate_request",
             "packet_seq_err", "out_of_sequence", "local_ack_timeout_err", "implied_nak_seq_err",
             "roce_adp_retrans", "to_retransmits", "seq_err_naks_rcvd", "RetransSegs"),
    "congestion": ("np_ecn_marked_roce_packets", "np_cnp_sent", "rp_cnp_handled", "rx_cnp_pkts",
                   "rx_ecn_marked_pkts", "cnpHandled", "cnpSent"),
}


def of_port(host: Host, device: str, port: int) -> dict[str, int]:
    """Return those that the driver has. They cover all of the port's traffic."""
    folder = f"/sys/class/infiniband/{device}/ports/{port}/hw_counters"
    known = {name for names in KINDS.values() for name in names}
    texts = {name: host.read(f"{folder}/{name}") for name in host.names(folder) if name in known}
    return {name: int(text) for name, text in texts.items() if text.isdecimal()}


def risen(now: dict[str, int], before: dict[str, int], kind: str) -> int:
    return sum(max(now[name] - before[name], 0) for name in KINDS[kind]
               if name in now and name in before)
