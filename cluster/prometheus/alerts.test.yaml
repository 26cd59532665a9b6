# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a cluster with no leader, and one of which no node answers
    interval: 1m
    input_series:
      - { series: 'up{job="petrel-a", instance="a"}', values: 1x9 }
      - { series: 'petrel_has_leader{job="petrel-a", instance="a"}', values: 0x9 }
      - { series: 'up{job="petrel-b", instance="b"}', values: 1x9 }
      - { series: 'petrel_has_leader{job="petrel-b", instance="b"}', values: 1 1 1 1 1 0 1 }
      - { series: 'up{job="petrel-dark", instance="c"}', values: 0x9 }
      - { series: 'up{job="another-service", instance="d"}', values: 0x9 }
    alert_rule_test:
      - alertname: PetrelNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: petrel-a }
            exp_annotations: { summary: 'petrel-a has no leader, and grants nothing' }
          - exp_labels: { severity: critical, job: petrel-dark }
            exp_annotations: { summary: 'petrel-dark has no leader, and grants nothing' }
      - alertname: PetrelNodeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel-dark, instance: c }
            exp_annotations: { summary: c gives no metrics }
      - { alertname: PetrelNodeCutOff, eval_time: 5m, exp_alerts: [] }

  - name: a node that does not hear the leader
    interval: 1m
    input_series:
      - { series: 'petrel_has_leader{job="petrel", instance="a"}', values: 0x9 }
      - { series: 'petrel_has_leader{job="petrel", instance="b"}', values: 1x9 }
      - { series: 'petrel_is_leader{job="petrel", instance="b"}', values: 1x9 }
    alert_rule_test:
      - alertname: PetrelNodeCutOff
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel, instance: a }
            exp_annotations: { summary: a does not hear the leader }

  - name: a mismatch, which is still told after the node that counted it has restarted
    interval: 1m
    input_series:
      - { series: 'petrel_state_mismatches_total{job="petrel", instance="a"}', values: 0 0 1 0x90 }
      - { series: 'petrel_state_mismatches_total{job="petrel", instance="b"}', values: 0x90 }
    alert_rule_test:
      - alertname: PetrelStateMismatch
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, job: petrel, instance: a }
            exp_annotations: { summary: a found that the replicas differ }
      - { alertname: PetrelStateMismatch, eval_time: 70m, exp_alerts: [] }

  - name: two voters of three, but not four of five, a single node or a follower's view
    interval: 1m
    input_series:
      - { series: 'petrel_is_leader{job="petrel-a", instance="a"}', values: 1x20 }
      - { series: 'petrel_voters{job="petrel-a", instance="a"}', values: 3x20 }
      - { series: 'petrel_voters_linked{job="petrel-a", instance="a"}', values: 2x20 }
      - { series: 'petrel_is_leader{job="petrel-b", instance="b"}', values: 1x20 }
      - { series: 'petrel_voters{job="petrel-b", instance="b"}', values: 5x20 }
      - { series: 'petrel_voters_linked{job="petrel-b", instance="b"}', values: 4x20 }
      - { series: 'petrel_is_leader{job="petrel-b", instance="follower"}', values: 0x20 }
      - { series: 'petrel_voters{job="petrel-b", instance="follower"}', values: 5x20 }
      - { series: 'petrel_voters_linked{job="petrel-b", instance="follower"}', values: 1x20 }
      - { series: 'petrel_is_leader{job="petrel-single", instance="c"}', values: 1x20 }
      - { series: 'petrel_voters{job="petrel-single", instance="c"}', values: 1x20 }
      - { series: 'petrel_voters_linked{job="petrel-single", instance="c"}', values: 1x20 }
    alert_rule_test:
      - { alertname: PetrelNoVoterToSpare, eval_time: 5m, exp_alerts: [] }
      - alertname: PetrelNoVoterToSpare
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: petrel-a, instance: a }
            exp_annotations: { summary: petrel-a stops if one more voter fails }

  - name: a node that has stopped applying, but not one that was scraped earlier
    interval: 1m
    input_series:
      - { series: 'petrel_commit_index{job="petrel", instance="leader"}', values: 500000+600000x20 }
      - { series: 'petrel_applied_index{job="petrel", instance="a"}', values: 500000x20 }
      - { series: 'petrel_applied_index{job="petrel", instance="b"}', values: 0+600000x20 }
    alert_rule_test:
      - alertname: PetrelNodeBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel, instance: a }
            exp_annotations: { summary: a is more than two minutes behind }

  - name: a new leader every minute, but not a rolling restart
    interval: 1m
    input_series:
      - { series: 'petrel_leader_changes_total{job="petrel-a", instance="a"}', values: 0+1x20 }
      - { series: 'petrel_leader_changes_total{job="petrel-b", instance="b"}', values: 1x5 2 3 4 5 6x10 }
    alert_rule_test:
      - alertname: PetrelLeaderUnsteady
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel-a }
            exp_annotations: { summary: petrel-a keeps changing its leader }

  - name: a learner that never catches up, but not one that does
    interval: 1m
    input_series:
      - { series: 'petrel_is_leader{job="petrel-a", instance="a"}', values: 1x40 }
      - { series: 'petrel_members{job="petrel-a", instance="a"}', values: 4x40 }
      - { series: 'petrel_voters{job="petrel-a", instance="a"}', values: 3x40 }
      - { series: 'petrel_is_leader{job="petrel-b", instance="b"}', values: 1x40 }
      - { series: 'petrel_members{job="petrel-b", instance="b"}', values: 4x40 }
      - { series: 'petrel_voters{job="petrel-b", instance="b"}', values: 3x20 4x20 }
    alert_rule_test:
      - alertname: PetrelMemberWithoutVote
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel-a, instance: a }
            exp_annotations: { summary: petrel-a has a member that has not finished joining or leaving }

  - name: each count against its own limit
    interval: 1m
    input_series:
      - { series: 'petrel_sessions{instance="a"}', values: 9x9 }
      - { series: 'petrel_limit{instance="a", name="sessions"}', values: 10x9 }
      - { series: 'petrel_leases{instance="a"}', values: 85x9 }
      - { series: 'petrel_limit{instance="a", name="leases"}', values: 100x9 }
      - { series: 'petrel_waiters{instance="a"}', values: 950x9 }
      - { series: 'petrel_limit{instance="a", name="waiters"}', values: 1000x9 }
      - { series: 'petrel_connections{instance="a"}', values: 50x9 }
      - { series: 'petrel_limit{instance="a", name="connections"}', values: 50x9 }
      - { series: 'petrel_leases{instance="b"}', values: 80x9 }
      - { series: 'petrel_limit{instance="b", name="leases"}', values: 100x9 }
    alert_rule_test:
      - alertname: PetrelNearLimit
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, name: sessions }
            exp_annotations: { summary: a is at 90% of the limit on sessions }
          - exp_labels: { severity: warning, instance: a, name: leases }
            exp_annotations: { summary: a is at 85% of the limit on leases }
          - exp_labels: { severity: warning, instance: a, name: waiters }
            exp_annotations: { summary: a is at 95% of the limit on waiters }
          - exp_labels: { severity: warning, instance: a, name: connections }
            exp_annotations: { summary: a is at 100% of the limit on connections }

  - name: a large disk that is nearly full, and a small one with little room
    interval: 1m
    input_series:
      - { series: 'petrel_disk_free_bytes{instance="a"}', values: 1073741824x9 }
      - { series: 'petrel_disk_size_bytes{instance="a"}', values: 21474836480x9 }
      - { series: 'petrel_disk_free_bytes{instance="b"}', values: 1073741824x9 }
      - { series: 'petrel_disk_size_bytes{instance="b"}', values: 8589934592x9 }
      - { series: 'petrel_disk_free_bytes{instance="small"}', values: 268435456x9 }
      - { series: 'petrel_disk_size_bytes{instance="small"}', values: 1073741824x9 }
    alert_rule_test:
      - alertname: PetrelDiskLow
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: 'a has 1GiB of disk left, and stops when it is full' }
          - exp_labels: { severity: warning, instance: small }
            exp_annotations: { summary: 'small has 256MiB of disk left, and stops when it is full' }

  - name: a certificate with 20 days left, but not one with 22
    interval: 1m
    input_series:
      - { series: 'petrel_certificate_expiry_timestamp_seconds{instance="a"}', values: 1728000x9 }
      - { series: 'petrel_certificate_expiry_timestamp_seconds{instance="b"}', values: 1900800x9 }
    alert_rule_test:
      - alertname: PetrelCertificateExpiring
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: The certificate of a has less than three weeks left }

  - name: clusters that are far from their memory budget, near it, and at it
    interval: 1m
    input_series:
      - { series: 'petrel_memory_used_bytes{job="petrel-roomy", instance="a"}', values: 500x9 }
      - { series: 'petrel_memory_budget_bytes{job="petrel-roomy", instance="a"}', values: 1000x9 }
      - { series: 'petrel_memory_used_bytes{job="petrel-near", instance="b"}', values: 900x9 }
      - { series: 'petrel_memory_budget_bytes{job="petrel-near", instance="b"}', values: 1000x9 }
      - { series: 'petrel_memory_used_bytes{job="petrel-full", instance="c"}', values: 0 0 0 0 0 990x4 }
      - { series: 'petrel_memory_budget_bytes{job="petrel-full", instance="c"}', values: 1000x9 }
      - { series: 'petrel_memory_used_bytes{job="petrel-without-budget", instance="d"}', values: 990x9 }
    alert_rule_test:
      - alertname: PetrelMemoryNearBudget
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel-near }
            exp_annotations: { summary: petrel-near has used 90% of its memory budget }
      - alertname: PetrelMemoryFull
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: petrel-full }
            exp_annotations: { summary: 'petrel-full has filled its memory budget, and refuses new work' }

  - name: a queue that stands still across a change of leader, but not a slow queue, a brief wait or a rate
    interval: 1m
    input_series:
      - {
          series: 'petrel_session_stalled_seconds{job="petrel", instance="a", session="lock/stuck"}',
          values: 0+60x6 stale,
        }
      - {
          series: 'petrel_session_stalled_seconds{job="petrel", instance="b", session="lock/stuck"}',
          values: _x7 420+60x9,
        }
      - {
          series: 'petrel_session_stalled_seconds{job="petrel", instance="a", session="lock/slow"}',
          values: 0+60x4 0+60x4,
        }
      - {
          series: 'petrel_session_stalled_seconds{job="petrel", instance="a", session="lock/brief"}',
          values: 0x5 9000 0x5,
        }
      - { series: 'petrel_session_stalled_seconds{job="petrel", instance="a", session="rate/daily"}', values: 0+60x20 }
    alert_rule_test:
      - { alertname: PetrelQueueStuck, eval_time: 7m, exp_alerts: [] }
      - alertname: PetrelQueueStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel, session: lock/stuck }
            exp_annotations:
              summary: 'The queue of lock/stuck has not moved for more than 5 minutes'
              description: Run "petrel top" to find the session and its holder, and "petrel why" to see what blocks the waiters.

  - name: a long hold for which others wait, but not one for which somebody has waited briefly
    interval: 1m
    input_series:
      - {
          series: 'petrel_session_blocking_hold_seconds{job="petrel", instance="a", session="semaphore/gpu"}',
          values: 0+60x70,
        }
      - {
          series: 'petrel_session_blocking_hold_seconds{job="petrel", instance="a", session="lock/standing"}',
          values: 0x64 90000 0x5,
        }
    alert_rule_test:
      - { alertname: PetrelLongHold, eval_time: 65m, exp_alerts: [] }
      - alertname: PetrelLongHold
        eval_time: 66m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel, session: semaphore/gpu }
            exp_annotations:
              summary: 'A grant of semaphore/gpu has been held for more than an hour, and others are waiting'
              description: Run "petrel top" to find the holder. If it has hung, stop it or use "petrel session release".

  - name: incidents, parked messages and failing schedules that last
    interval: 1m
    input_series:
      - { series: 'petrel_open_incidents{job="petrel", instance="a", workflow="order"}', values: 2x9 }
      - { series: 'petrel_open_incidents{job="petrel", instance="a", workflow="resolved"}', values: 1 1 stale }
      - { series: 'petrel_parked_messages{job="petrel", instance="a", group="mail"}', values: 3x9 }
      - { series: 'petrel_failing_schedules{job="petrel", instance="a", workflow="report"}', values: 1x9 }
    alert_rule_test:
      - { alertname: PetrelIncidentsOpen, eval_time: 4m, exp_alerts: [] }
      - { alertname: PetrelMessagesParked, eval_time: 4m, exp_alerts: [] }
      - { alertname: PetrelScheduleFailing, eval_time: 4m, exp_alerts: [] }
      - alertname: PetrelIncidentsOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel, workflow: order }
            exp_annotations:
              summary: 'The workflow order has open incidents: 2'
              description: Run "petrel incident list" to read the causes. Then retry, complete or fail each incident.
      - alertname: PetrelMessagesParked
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel, group: mail }
            exp_annotations:
              summary: 'The group mail has parked messages: 3'
              description: Run "petrel group parked GROUP" to read the causes. Then resend or discard the messages.
      - alertname: PetrelScheduleFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: petrel, workflow: report }
            exp_annotations:
              summary: 'A schedule cannot start the workflow report'
              description: Run "petrel schedule list" to find the schedule, and "petrel schedule show NAME" to read the cause.
