# promtool test rules grafana/prometheus/rules.test.yml
# Each case has series that must fire its alert, beside near misses that must fire nothing.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: demand is waiting plus active, once, however many front ends report it
    interval: 1m
    input_series:
      - {
          series: 'longhaul_queue_jobs{job="a",instance="1",pool="p",state="waiting"}',
          values: 5x2,
        }
      - {
          series: 'longhaul_queue_jobs{job="a",instance="2",pool="p",state="waiting"}',
          values: 5x2,
        }
      - { series: 'longhaul_queue_jobs{job="a",instance="1",pool="p",state="active"}', values: 2x2 }
      - { series: 'longhaul_queue_jobs{job="a",instance="2",pool="p",state="active"}', values: 2x2 }
      - { series: 'longhaul_queue_jobs{job="a",instance="1",pool="p",state="held"}', values: 40x2 }
      - {
          series: 'longhaul_queue_jobs{job="a",instance="1",pool="p",state="delayed"}',
          values: 9x2,
        }
    promql_expr_test:
      - expr: pool:longhaul_demand:sum
        eval_time: 1m
        exp_samples:
          - { labels: 'pool:longhaul_demand:sum{job="a",pool="p"}', value: 7 }

  - name: a backlog with no workers
    interval: 1m
    input_series:
      - &alive { series: 'longhaul_build_info{job="a",role="front_end"}', values: 1x30 }
      - { series: 'longhaul_queue_jobs{job="a",pool="stuck",state="waiting"}', values: 3x30 }
      - { series: 'longhaul_pool_slots{job="a",pool="stuck"}', values: 0x30 }
      - { series: 'longhaul_queue_jobs{job="a",pool="busy",state="waiting"}', values: 3x30 }
      - { series: 'longhaul_pool_slots{job="a",pool="busy"}', values: 8x30 }
      - { series: 'longhaul_queue_jobs{job="a",pool="idle",state="waiting"}', values: 0x30 }
      - { series: 'longhaul_pool_slots{job="a",pool="idle"}', values: 0x30 }
    promql_expr_test:
      - expr: &firing count by (alertname, job, pool, tool) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="LonghaulBacklogWithoutWorkers",job="a",pool="stuck"}', value: 1 }

  - name: no backlog while paused, nor of held or delayed jobs
    interval: 1m
    input_series:
      - *alive
      - { series: 'longhaul_pool_paused{job="a",pool="p"}', values: 1x9 0x20 }
      - { series: 'longhaul_queue_jobs{job="a",pool="p",state="waiting"}', values: 0x9 3x20 }
      - { series: 'longhaul_queue_jobs{job="a",pool="p",state="paused"}', values: 3x9 0x20 }
      - { series: 'longhaul_queue_jobs{job="a",pool="p",state="active"}', values: 0x30 }
      - { series: 'longhaul_queue_oldest_job_age_seconds{job="a",pool="p"}', values: 0x9 1000x20 }
      - { series: 'longhaul_pool_slots{job="a",pool="p"}', values: 0x30 }
      - { series: 'longhaul_queue_jobs{job="a",pool="q",state="waiting"}', values: 0x30 }
      - { series: 'longhaul_queue_jobs{job="a",pool="q",state="held"}', values: 40x30 }
      - { series: 'longhaul_queue_jobs{job="a",pool="q",state="delayed"}', values: 9x30 }
      - { series: 'longhaul_queue_jobs{job="a",pool="q",state="paused"}', values: 7x30 }
      - { series: 'longhaul_pool_slots{job="a",pool="q"}', values: 0x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: pool:longhaul_demand:sum
        eval_time: 9m
        exp_samples:
          - { labels: 'pool:longhaul_demand:sum{job="a",pool="p"}', value: 0 }
          - { labels: 'pool:longhaul_demand:sum{job="a",pool="q"}', value: 0 }
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="LonghaulBacklogWithoutWorkers",job="a",pool="p"}', value: 1 }
          - { labels: '{alertname="LonghaulOldestJobTooOld",job="a",pool="p"}', value: 1 }

  - name: an old job
    interval: 1m
    input_series:
      - *alive
      - { series: 'longhaul_queue_oldest_job_age_seconds{job="a",pool="slow"}', values: 0+60x30 }
      - { series: 'longhaul_queue_oldest_job_age_seconds{job="a",pool="steady"}', values: 800x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - { labels: '{alertname="LonghaulOldestJobTooOld",job="a",pool="slow"}', value: 1 }

  - name: failures, but not tool errors, cancels, a small share or a lone one
    interval: 1m
    input_series:
      - *alive
      - {
          series: 'longhaul_tasks_finished_total{job="a",tool="bad",outcome="succeeded"}',
          values: 0+8x30,
        }
      - {
          series: 'longhaul_tasks_finished_total{job="a",tool="bad",outcome="interrupted"}',
          values: 0+2x30,
        }
      - {
          series: 'longhaul_tasks_finished_total{job="a",tool="bad",outcome="cancelled"}',
          values: 0+90x30,
        }
      - {
          series: 'longhaul_tasks_finished_total{job="a",tool="fine",outcome="tool_error"}',
          values: 0+50x30,
        }
      - {
          series: 'longhaul_tasks_finished_total{job="a",tool="fine",outcome="failed"}',
          values: 0+1x30,
        }
      - {
          series: 'longhaul_tasks_finished_total{job="a",tool="rare",outcome="failed"}',
          values: 0x8 1x20,
        }
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="LonghaulFailureRatioHigh",job="a",tool="bad"}', value: 1 }

  - name: Redis is down, for one process or all
    interval: 1m
    input_series:
      - *alive
      - { series: 'longhaul_redis_up{job="a",instance="1"}', values: 1x30 }
      - { series: 'longhaul_redis_up{job="a",instance="2"}', values: 1 0 1 0 0 0 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LonghaulRedisDown",job="a"}', value: 1 }

  - name: Redis and the store are nearly full, but not a Redis without a limit
    interval: 1m
    input_series:
      - *alive
      - { series: 'longhaul_redis_memory_used_bytes{job="a"}', values: 75x30 }
      - { series: 'longhaul_redis_memory_limit_bytes{job="a"}', values: 100x30 }
      - { series: 'longhaul_redis_memory_used_bytes{job="b"}', values: 75x30 }
      - { series: 'longhaul_redis_memory_limit_bytes{job="b"}', values: 0x30 }
      - { series: 'longhaul_store_used_bytes{job="a"}', values: 50x30 }
      - { series: 'longhaul_store_free_bytes{job="a"}', values: 50x30 }
      - { series: 'longhaul_store_used_bytes{job="b"}', values: 95x30 }
      - { series: 'longhaul_store_free_bytes{job="b"}', values: 5x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="LonghaulRedisNearlyFull",job="a"}', value: 1 }
          - { labels: '{alertname="LonghaulStoreNearlyFull",job="b"}', value: 1 }

  - name: a cleanup is given up
    interval: 1m
    input_series:
      - *alive
      - { series: 'longhaul_cleanups_total{job="a",tool="t",outcome="failed"}', values: 0 0 1 1 }
      - { series: 'longhaul_cleanups_total{job="a",tool="u",outcome="retried"}', values: 0 0 1 1 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="LonghaulCleanupFailed",job="a",tool="t"}', value: 1 }

  - name: a schedule fails, and then succeeds
    interval: 1m
    input_series:
      - *alive
      - { series: 'longhaul_schedules{job="a",instance="1",state="failing"}', values: 0 1 1 0 }
      - { series: 'longhaul_schedules{job="a",instance="2",state="failing"}', values: 0 1 1 0 }
      - { series: 'longhaul_schedules{job="a",instance="1",state="paused"}', values: 1 1 1 1 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="LonghaulScheduleFailing",job="a"}', value: 1 }
      - expr: *firing
        eval_time: 3m
        exp_samples: []

  - name: only workers are scraped
    interval: 1m
    input_series:
      - { series: 'longhaul_build_info{job="a",role="front_end"}', values: 1 1 stale }
      - { series: 'longhaul_build_info{job="a",role="worker"}', values: 1x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="LonghaulMetricsAbsent"}', value: 1 }

  - name: one deployment of two goes silent
    interval: 1m
    input_series:
      - *alive
      - { series: 'longhaul_build_info{job="b",role="front_end"}', values: 1 1 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="LonghaulMetricsAbsent",job="b"}', value: 1 }
