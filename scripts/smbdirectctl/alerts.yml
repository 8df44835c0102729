# SPDX-License-Identifier: GPL-2.0
# Example rules for Prometheus, on what "smbdirectctl metrics" writes.
groups:
  - name: smbdirect
    rules:
      - alert: SmbDirectNotLoaded
        expr: smbdirect_up == 0
        for: 10m
        annotations:
          summary: "{{ $labels.instance }} has no SMB Direct; run smbdirectctl doctor"
      - alert: SmbDirectMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*smbdirect.prom"} > 300
        annotations:
          summary: "{{ $labels.instance }} has stopped writing these metrics"
      - alert: SmbDirectPortDown
        expr: smbdirect_port_up == 0 and max_over_time(smbdirect_port_up[1d]) == 1
        for: 2m
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has gone down"
      - alert: SmbDirectConnectionsFail
        expr: increase(smbdirect_failures_total{cause!="disconnected"}[15m]) > 3
        annotations:
          summary: "Connections fail on {{ $labels.instance }}: {{ $labels.cause }}"
      - alert: SmbDirectRefusesClients
        expr: increase(smbdirect_refusals_total{cause!="not-allowed"}[15m]) > 0
        annotations:
          summary: "{{ $labels.instance }} refuses clients: {{ $labels.cause }}"
      - alert: SmbDirectNearMemoryLimit
        expr: smbdirect_memory_bytes > 0.9 * smbdirect_max_memory_bytes
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} is near max_memory"
      - alert: SmbDirectPacketLoss
        expr: rate(smbdirect_port_events_total{kind="loss"}[5m]) > 1
        for: 10m
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} retransmits; check flow control"
