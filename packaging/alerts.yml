# Example alerts for Prometheus. docs/monitoring.md explains the metrics.
#
# Every trefoil process reports the same gauges from the database, so those are merged with max().
groups:
  - name: trefoil
    rules:
      - alert: TrefoilDown
        expr: absent(trefoil_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No trefoil process can be scraped. Packets keep flowing, but nothing can be changed.

      - alert: TrefoilDatabaseDown
        expr: trefoil_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read or write its database."

      - alert: TrefoilKeystoneDown
        expr: max(trefoil_keystone_breaker_open) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Keystone does not answer, so only cached tokens work.

      - alert: TrefoilRequestsFail
        expr: |
          sum(rate(trefoil_http_requests_total{status=~"5.."}[5m]))
            / sum(rate(trefoil_http_requests_total{route!~"/healthz|/readyz|/metrics"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests end in a 5xx."

      - alert: TrefoilPodDown
        expr: max by (pod, service) (trefoil_pod_breaker_open) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.service }} service of {{ $labels.pod }} does not answer. Run trefoil doctor."

      - alert: TrefoilPodCallsFail
        expr: |
          sum by (pod, service) (rate(trefoil_pod_calls_total{outcome=~"failed|timeout"}[10m]))
            / sum by (pod, service) (rate(trefoil_pod_calls_total[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.service }} in {{ $labels.pod }} fail."

      - alert: TrefoilJobsStuck
        expr: max by (pod) (trefoil_jobs_pending_age_seconds) > 600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} has been behind for {{ $value | humanizeDuration }}. See its jobs' errors."

      - alert: TrefoilGatewayDown
        expr: max by (pod, gateway) (trefoil_gateway_up{drained="false"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Gateway {{ $labels.gateway }} of {{ $labels.pod }} does not answer. Run trefoil doctor."

      - alert: TrefoilTunnelsDown
        expr: max by (pod) (trefoil_tunnels_down) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} is cut off from {{ $value }} other pods. Run trefoil links list."

      - alert: TrefoilGatewayPortsDown
        expr: max by (pod, status) (trefoil_gateway_ports{status!~"up|new"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} gateway ports in {{ $labels.pod }} are {{ $labels.status }}. Run trefoil doctor."

      - alert: TrefoilQueueSlow
        expr: max by (pod) (trefoil_jobs_due_age_seconds) > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Jobs for {{ $labels.pod }} wait for workers. Raise jobs.workers, or add a trefoil xjob."

      - alert: TrefoilConvergesSlowly
        expr: histogram_quantile(0.95, sum by (le) (rate(trefoil_convergence_seconds_bucket[15m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One change in twenty takes over 30 s to reach its pod.

      - alert: TrefoilSegmentPoolFull
        expr: max by (pool) (trefoil_segment_pool_used / trefoil_segment_pool_size) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} is {{ $value | humanizePercentage }} full. Add a range."

      - alert: TrefoilAddressPoolFull
        expr: |
          max by (network, subnet) (trefoil_address_pool_used / (trefoil_address_pool_size > 0)) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Subnet {{ $labels.subnet }} is {{ $value | humanizePercentage }} full."

      - alert: TrefoilPodFull
        expr: max by (pod, resource) (trefoil_pod_capacity_used / trefoil_pod_capacity_size) > 0.85
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} has given out {{ $value | humanizePercentage }} of its {{ $labels.resource }}."
