# Every front end reports the same figures for the deployment, so they are combined with `max`.
# A rate comes before that `max`: replicas are scraped at different moments, and the `max` of a
# counter would seem to reset whenever the freshest of them went away.
groups:
  - name: longhaul
    rules:
      - record: pool_state:longhaul_queue_jobs:max
        expr: max by (job, pool, state) (longhaul_queue_jobs)

      - record: pool:longhaul_paused:max
        expr: max by (job, pool) (longhaul_pool_paused)

      # For an autoscaler. A held, delayed or paused job is left out: no worker could start it.
      - record: pool:longhaul_demand:sum
        expr: sum by (job, pool) (pool_state:longhaul_queue_jobs:max{state=~"active|waiting"})

      - record: pool:longhaul_slots:max
        expr: max by (job, pool) (longhaul_pool_slots)

      - record: tool_outcome:longhaul_tasks_finished:rate10m
        expr: max by (job, tool, outcome) (rate(longhaul_tasks_finished_total[10m]))

      # A tool error is an answer and a cancel is a choice, so neither is a failure.
      - record: tool:longhaul_tasks_failed:rate10m
        expr: |
          sum by (job, tool) (
            tool_outcome:longhaul_tasks_finished:rate10m{outcome=~"failed|timed_out|interrupted"}
          )

      - alert: LonghaulBacklogWithoutWorkers
        expr: |
          pool_state:longhaul_queue_jobs:max{state="waiting"} > 0
          and on (job, pool) pool:longhaul_slots:max == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The pool {{ $labels.pool }} has {{ $value }} jobs waiting, and no worker.
          runbook: docs/operations.md#longhaulbacklogwithoutworkers

      - alert: LonghaulOldestJobTooOld
        expr: |
          max by (job, pool) (longhaul_queue_oldest_job_age_seconds) > 15 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A job has waited {{ $value | humanizeDuration }} in the pool {{ $labels.pool }}.
          runbook: docs/operations.md#longhauloldestjobtooold

      # At least three failures, so that one unlucky task of a quiet tool wakes no one.
      - alert: LonghaulFailureRatioHigh
        expr: |
          tool:longhaul_tasks_failed:rate10m
            / sum by (job, tool) (tool_outcome:longhaul_tasks_finished:rate10m{outcome!="cancelled"})
            > 0.1
          and tool:longhaul_tasks_failed:rate10m * 10 * 60 >= 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Of the tasks of {{ $labels.tool }}, {{ $value | humanizePercentage }} fail.
          runbook: docs/operations.md#longhaulfailureratiohigh

      - alert: LonghaulRedisDown
        expr: count by (job) (longhaul_redis_up == 0)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Redis cannot be reached by {{ $value }} of the processes.
          runbook: docs/operations.md#longhaulredisdown

      # New tasks are refused from 80%.
      - alert: LonghaulRedisNearlyFull
        expr: |
          max by (job) (longhaul_redis_memory_used_bytes / (longhaul_redis_memory_limit_bytes > 0))
            > 0.7
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Redis uses {{ $value | humanizePercentage }} of its maxmemory.
          runbook: docs/operations.md#longhaulredisnearlyfull

      - alert: LonghaulStoreNearlyFull
        expr: |
          min by (job) (
            longhaul_store_free_bytes / (longhaul_store_free_bytes + longhaul_store_used_bytes)
          ) < 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the file store's room is left.
          runbook: docs/operations.md#longhaulstorenearlyfull

      - alert: LonghaulCleanupFailed
        expr: max by (job, tool) (increase(longhaul_cleanups_total{outcome="failed"}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A cleanup of {{ $labels.tool }} has been given up.
          runbook: docs/operations.md#longhaulcleanupfailed

      - alert: LonghaulScheduleFailing
        expr: max by (job) (longhaul_schedules{state="failing"}) > 0
        labels:
          severity: warning
        annotations:
          summary: The last run of {{ $value }} of the schedules did not succeed.
          runbook: docs/operations.md#longhaulschedulefailing

      # The second half notices one deployment going silent among several.
      - alert: LonghaulMetricsAbsent
        expr: |
          absent(longhaul_build_info{role="front_end"})
          or (
            group by (job) (last_over_time(longhaul_build_info{role="front_end"}[1h]))
            unless on (job) longhaul_build_info{role="front_end"}
          )
          and on () longhaul_build_info{role="front_end"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No front end is being scraped, so most other alerts cannot fire.
          runbook: docs/operations.md#longhaulmetricsabsent
